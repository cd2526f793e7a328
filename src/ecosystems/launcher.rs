//! The small program that stands for a Python package's entry point.

use crate::model::made_of;

/// The name and the text of the program for `command = module:function`. data/python/settle.py writes the same.
pub fn launcher<'a>(entry_point: &'a str, python: &str) -> Option<(&'a str, String)> {
    let (command, target) = entry_point.split_once('=')?;
    let (command, (module, function)) = (command.trim(), target.split('[').next()?.trim().split_once(':')?);
    let (module, function) = (module.trim(), function.trim());
    (!command.contains('/') && !matches!(command, "" | "." | "..")).then_some(())?;
    [module, function].iter().try_for_each(|name| made_of(name, "._", "a name").ok())?;
    let imported = function.split('.').next()?;
    let text = format!(
        "#!{python}\nimport sys\n\nfrom {module} import {imported}\n\nif __name__ == \"__main__\":\n    sys.exit({function}())\n"
    );
    Some((command, text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_point_takes_no_path_and_no_code() {
        assert_eq!(launcher("tool = a.b:C.main [x]", "/p").unwrap().0, "tool");
        assert!(["../x = a:b", "x = a:b()", "x = a"].iter().all(|text| launcher(text, "/p").is_none()));
    }
}

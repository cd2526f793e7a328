//! Names and paths that users write. Each is safe to write into a Dockerfile or a script in the way that its comment says.

use std::collections::{BTreeSet, HashMap};

use super::{Sha256, checked_string, made_of};
use crate::model::wording::join;

checked_string!(
    /// The name of an environment, job, source or tool. It needs no quoting, and is safe as a file name.
    Name,
    |text| {
        made_of(text, "._-+", "a name")?;
        match text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.len() <= 100 {
            true => Ok(()),
            false => Err(format!("the name `{text}` must start with a letter or a digit, and have at most 100 characters")),
        }
    }
);

checked_string!(
    /// Any text without line breaks or other control characters. It needs quoting.
    Line,
    |text| match text.chars().any(|c| c.is_control() && c != '\t') {
        true => Err("this value must be one line, without control characters".to_owned()),
        false => Ok(()),
    }
);

checked_string!(VariableName, |text| match is_variable_name(text) {
    true => Ok(()),
    false => Err(format!("`{}` is not a variable's name: use letters, digits and `_`", text.escape_debug())),
});

checked_string!(
    /// A path in the image. It may hold spaces, but nothing that a Dockerfile or a shell would expand.
    ImagePath,
    |text| match text.chars().find(|c| c.is_control() || "\"'`$\\,".contains(*c)) {
        Some(bad) => Err(format!("a path in the image cannot hold {bad:?}")),
        None if text.is_empty() => Err("a path cannot be empty".to_owned()),
        None => Ok(()),
    }
);

checked_string!(
    /// The name of a system package, or `*` for all of them.
    UnlockedName,
    |text| if text == "*" { Ok(()) } else { made_of(text, "._-+", "a package's name") }
);

checked_string!(User, |text| made_of(text, "._-:", "a user"));

checked_string!(
    /// A suite, a component or the folder of a flat repository.
    Suite,
    |text| {
        made_of(text, "._-+~/", "a suite or component")?;
        if text.split('/').any(|part| part == "..") { Err(format!("`{text}` cannot hold `..`")) } else { Ok(()) }
    }
);

/// `text` as a lower-case name fit for a folder, a stage or an image.
pub fn slug(text: &str) -> String {
    let lower = text.to_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    let slug = join(words.map(|word| word.trim_matches('.')).filter(|word| !word.is_empty()), "-");
    if slug.is_empty() { "unnamed".to_owned() } else { slug }
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub type Variables = std::collections::BTreeMap<String, String>;

checked_string!(
    /// It needs no quoting, and is safe as a file name.
    PackageName,
    |text| {
        made_of(text, "+-._", "a package name")?;
        if text.starts_with(|c: char| c.is_ascii_alphanumeric()) { Ok(()) } else { Err(format!("`{text}` is not a package name")) }
    }
);

/// The short forms of full names, kept apart: those that would be the same, in any case, get a hash of the full name.
pub fn distinct(names: impl IntoIterator<Item = (String, String)>) -> Vec<String> {
    let names: Vec<(String, String)> = names.into_iter().collect();
    let mut owners: HashMap<String, BTreeSet<&str>> = HashMap::new();
    names.iter().for_each(|(full, short)| _ = owners.entry(short.to_lowercase()).or_default().insert(full));
    let apart = |(full, short): &(String, String)| match owners.get(&short.to_lowercase()).map(BTreeSet::len) {
        Some(2..) => format!("{short}_{}", &Sha256::of(full)[..6]),
        _ => short.clone(),
    };
    names.iter().map(apart).collect()
}

//! PEP 508 through pep508_rs, which panics on the few mistakes that are caught here first.

use pep508_rs::MarkerTree;

pub type Parsed = pep508_rs::Requirement<url::Url>;

const VERSION_MARKERS: [&str; 3] = ["python_version", "python_full_version", "implementation_version"];

pub fn requirement(text: &str) -> Result<Parsed, String> {
    let names = text.split([']', '<', '>', '=', '!', '~', ';', '@', '(']).take(1);
    let mut names = names.flat_map(|names| names.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)));
    let is_cut = |name: &&str| name.starts_with(char::is_alphanumeric) && name.ends_with(['-', '_', '.']);
    if let Some(name) = names.find(is_cut) {
        return Err(format!("the name `{name}` must end with a letter or a digit"));
    }
    let text = text.replace(char::is_whitespace, " ");
    text.split_once(';').map_or(Ok(()), |(_, marker)| check_marker(marker))?;
    text.parse::<Parsed>().map_err(|error| error.message.to_string())
}

pub fn marker(text: &str) -> Result<MarkerTree, String> {
    let text = text.replace(char::is_whitespace, " ");
    check_marker(&text)?;
    text.parse::<MarkerTree>().map_err(|error| error.message.to_string())
}

fn check_marker(text: &str) -> Result<(), String> {
    if let Some(other) = text.chars().find(|c| !c.is_ascii()) {
        return Err(format!("a marker is plain ASCII, and this has `{other}`"));
    }
    let compares_text = |(at, _): (usize, &str)| {
        text[..at].trim_end().ends_with(['\'', '"'])
            && !VERSION_MARKERS.iter().any(|name| text[at + 2..].trim_start().starts_with(name))
    };
    if text.match_indices("~=").any(compares_text) { Err("`~=` compares only versions".to_owned()) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_what_the_parser_would_panic_on() {
        for text in ["a->=1", " a. ; os_name == 'x'", "a_[b]", "a[b-]", "a[b, c. ]", "a; 'x' ~= os_name"] {
            assert!(requirement(text).is_err(), "{text}");
        }
        for text in ["a; os_name == 'x' é", "a; os_name == 'x' y\u{a0}\u{a0}z", "a; os_name == “x”"] {
            assert!(requirement(text).is_err(), "{text}");
        }
        assert!(marker("\"x\"~=python_implementation").is_err());
        for text in [
            "a-b.c[d_e]~=1.0",
            "a (>=1)",
            "a;\u{a0}os_name == 'x'",
            "a @ https://h/x-/a.whl",
            "a; '3.1' ~= python_version",
        ] {
            assert!(requirement(text).is_ok(), "{text}");
        }
    }
}

//! What is known of the actions that other people publish.

use super::setup::Tool;

const TABLE: &str = include_str!("../../../data/actions.tsv");

#[derive(Clone, Copy)]
pub enum Role {
    /// No test depends on what it does.
    Passed,
    Setup(Tool),
}

fn role(cells: &[&'static str]) -> Option<Role> {
    Some(match *cells {
        ["passed"] => Role::Passed,
        ["python"] => Role::Setup(Tool::Python),
        ["uv"] => Role::Setup(Tool::Uv),
        ["conda"] => Role::Setup(Tool::Conda),
        ["packages"] => Role::Setup(Tool::Packages),
        ["program", name] => Role::Setup(Tool::Program { name, version_input: None }),
        ["program", name, input] => Role::Setup(Tool::Program { name, version_input: Some(input) }),
        _ => return None,
    })
}

fn rows() -> impl Iterator<Item = Vec<&'static str>> {
    TABLE.lines().filter(|line| !line.starts_with('#')).map(|line| line.split('\t').collect())
}

/// `action` is without its version.
pub fn role_of(action: &str) -> Option<Role> {
    let action = action.to_lowercase();
    let is_it = |name: &str| action.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    rows().find_map(|row| row.split_first().filter(|(name, _)| is_it(name)).and_then(|(_, cells)| role(cells)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_found_by_its_name_and_no_other_action_is() {
        for row in rows() {
            assert!(role_of(&row[0].to_uppercase()).is_some(), "{row:?}");
        }
        assert!(role_of("actions/cache/restore").is_some());
        assert!(role_of("actions/cache-everything").is_none());
    }
}

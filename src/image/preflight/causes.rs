//! The known causes of an import that has failed in the image, each with a fix that was solved.

use super::{Context, Import};
use crate::diagnostic::{Diagnostic, Edit};
use crate::image::plan::Plan;
use crate::lock::resolve::Additions;

/// Ways to say that a library could not be opened. The first group is its name, with or without `lib` and `.so`.
const UNOPENED: [&str; 6] = [
    r"([\w.+-]+\.so[.\d]*): cannot open shared object",
    r#"(?i)(?:cannot|could not|couldn't|failed to|unable to) (?:find|load|locate|open)(?: the)?(?: shared)? librar(?:y|ies):? ['"]?([\w.+-]+)"#,
    r#"no library called "([\w+]+)"#,
    r"(?i)(?:cannot|could not|couldn't|failed to|unable to) (?:find|load|locate)(?: the)? (lib[\w.+-]*\w)",
    r"(?i)(?:cannot|could not|couldn't|failed to|unable to) (?:find|load|locate)(?: the)? ([\w+-]+) (?:shared )?library",
    r"(?i)([\w+-]+) (?:shared )?library (?:was )?not found",
];

/// `diagnostic` holds what the import printed.
pub fn explain(context: Context, plan: &Plan, import: &Import, diagnostic: Diagnostic) -> Diagnostic {
    let (said, at) = (diagnostic.message.clone(), import.position(plan));
    let mut additions = Additions::new(context.project, context.locator, context.lock, &plan.target);
    let rows = include_str!("../../../data/causes.tsv")
        .lines()
        .skip(2)
        .filter_map(|line| <[&str; 3]>::try_from(line.split('\t').collect::<Vec<_>>()).ok());
    if let Some([_, requirement, cause]) = rows.into_iter().find(|[words, ..]| said.contains(words)) {
        if import.is_condas || !additions.requirement(&import.folder, requirement, at) {
            return diagnostic.help(format!(
                "{cause}: ask for a later {}, or for versions that go with `{requirement}`",
                import.package
            ));
        }
        let edit =
            at.file.name.ends_with(".txt").then(|| Edit::AddLine { at: at.clone(), text: requirement.to_owned() });
        return diagnostic
            .help(format!(
                "{cause}: add `{requirement}` to {}, which solves, or ask for a later {}",
                at.file.name, import.package
            ))
            .fix(edit);
    }
    let patterns = UNOPENED.iter().filter_map(|pattern| regex::Regex::new(pattern).ok());
    let names: Vec<String> = patterns
        .flat_map(|pattern| pattern.captures_iter(&said).map(|matched| matched[1].to_owned()).collect::<Vec<_>>())
        .collect();
    if let Some(addition) = names.iter().find_map(|name| additions.library(name)) {
        return addition.mend(diagnostic);
    }
    let other = format!("to import another module or none, set `imports: {{{}: []}}` under `python`", import.package);
    match said.rsplit_once("No module named '").and_then(|(_, rest)| rest.split(['\'', '.']).next()) {
        Some(module) => {
            diagnostic.help(format!("add the package that has `{module}`, which nothing declares; {other}"))
        }
        None => diagnostic
            .help(format!("ask for another version of it, or of the package that the exception names; {other}")),
    }
}

//! The known causes of an import that has failed in the image, each with a fix that was solved.

use super::{Context, Import};
use crate::diagnostic::{Diagnostic, Edit};
use crate::image::plan::Plan;
use crate::lock::resolve::Additions;
use crate::model::wording;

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
    let way_out = format!(
        "if it cannot be imported alone, or without your settings, name another module or none in `python.imports`: `imports: {{{}: []}}`",
        import.package
    );
    let diagnostic = with_cause(context, plan, import, diagnostic);
    let mut lines: Vec<&String> = diagnostic.help.iter().collect();
    // The offer of `check --fix` is printed after the last line, and belongs to the cause.
    lines.insert(if diagnostic.fix.is_empty() { lines.len() } else { 0 }, &way_out);
    let help = wording::join(lines, "\n");
    diagnostic.help(help)
}

/// The words of the exception choose only the help.
fn with_cause(context: Context, plan: &Plan, import: &Import, diagnostic: Diagnostic) -> Diagnostic {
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
    match said.rsplit_once("No module named '").and_then(|(_, rest)| rest.split(['\'', '.']).next()) {
        Some(module) => diagnostic.help(format!("add the package that has `{module}`, which is not installed")),
        None => diagnostic.help("ask for another version of it, or of the package that the exception names"),
    }
}

//! The references in docs/ that are generated from the code. `PINFORGE_REWRITE=1 cargo test` writes them again.

use clap::CommandFactory;
use serde_json::Value;

use crate::diagnostic::Code;

fn keep_fresh(name: &str, text: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(name);
    if std::env::var_os("PINFORGE_REWRITE").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).is_ok_and(|kept| kept == text),
        "docs/{name} is out of date: run `PINFORGE_REWRITE=1 cargo test`"
    );
}

/// The hand-written start of a page, which ends at this line.
fn start_of(name: &str) -> String {
    const MARK: &str = "<!-- What follows is generated from the code. -->\n";
    let kept = std::fs::read_to_string(format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    format!("{}{MARK}", kept.split(MARK).next().unwrap())
}

fn row(first: &str, rest: &str) -> String {
    format!("| `{}` | {} |\n", first.replace('|', "\\|"), rest.replace('|', "\\|").replace('\n', " "))
}

fn arguments(command: &clap::Command) -> String {
    let line = |argument: &clap::Arg| {
        let value = argument
            .get_value_names()
            .filter(|_| argument.get_action().takes_values())
            .map(|names| names[0].to_string());
        let flags = argument
            .get_short()
            .map(|short| format!("-{short},"))
            .into_iter()
            .chain(argument.get_long().map(|long| format!("--{long}")));
        let choices: Vec<String> = argument
            .get_possible_values()
            .iter()
            .filter(|_| value.is_some())
            .map(|choice| format!("`{}`", choice.get_name()))
            .collect();
        let default = argument
            .get_default_values()
            .first()
            .filter(|_| value.is_some())
            .map(|default| format!("Default: `{}`", default.to_string_lossy()));
        let notes = argument
            .get_help()
            .map(ToString::to_string)
            .into_iter()
            .chain((!choices.is_empty()).then(|| format!("One of {}", choices.join(", "))))
            .chain(default);
        row(&crate::model::wording::join(flags.chain(value), " "), &crate::model::wording::join(notes, ". "))
    };
    let rows: String = command.get_arguments().map(line).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") }
}

#[test]
fn commands() {
    fn section(prefix: &str, command: &clap::Command) -> String {
        let name = format!("{prefix}{}", command.get_name());
        let inner: String = command.get_subcommands().map(|inner| section(&format!("{name} "), inner)).collect();
        format!("\n## {name}\n\n{}.\n{}{inner}", command.get_about().unwrap(), arguments(command))
    }
    let top = super::Cli::command();
    top.clone().debug_assert();
    let sections: String = top.get_subcommands().map(|command| section("", command)).collect();
    keep_fresh(
        "commands.md",
        &format!("{}\n## Options of every command\n{}{sections}", start_of("commands.md"), arguments(&top)),
    );
}

#[test]
fn codes() {
    let row =
        |code: &Code| format!("| `{code}` | {} | {} | {} |\n", code.blame().exit_code(), code.meaning(), code.remedy());
    let rows: String = Code::ALL.iter().map(row).collect();
    keep_fresh(
        "codes.md",
        &format!("{}\n| Code | Exit | Meaning | What to do |\n|---|---|---|---|\n{rows}", start_of("codes.md")),
    );
}

#[test]
fn spec() {
    fn linked(schema: &Value) -> Option<&str> {
        let inner: Vec<&Value> = schema
            .as_object()
            .into_iter()
            .flat_map(|map| map.values())
            .chain(schema.as_array().into_iter().flatten())
            .collect();
        schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()).or_else(|| inner.into_iter().find_map(linked))
    }
    let text = crate::spec::json_schema().unwrap();
    keep_fresh("pinforge.schema.json", &text);
    let top: Value = serde_json::from_str(&text).unwrap();
    let section = |(name, schema): (&str, &Value)| {
        let key = |(key, property): (&String, &Value)| {
            let required = schema["required"].as_array().is_some_and(|keys| keys.contains(&Value::from(key.as_str())));
            let link =
                linked(property).map(|other| format!(" See [{other}](#{}).", other.to_lowercase())).unwrap_or_default();
            row(
                key,
                &format!(
                    "{}{}{link}",
                    if required { "Required. " } else { "" },
                    property["description"].as_str().unwrap()
                ),
            )
        };
        let rows: String = schema["properties"].as_object().unwrap().iter().map(key).collect();
        format!("\n## {name}\n\n{}\n\n| Key | Meaning |\n|---|---|\n{rows}", schema["description"].as_str().unwrap())
    };
    let definitions = top["$defs"].as_object().unwrap().iter().map(|(name, schema)| (name.as_str(), schema));
    keep_fresh(
        "spec.md",
        &format!(
            "{}{}",
            start_of("spec.md"),
            [("Top level", &top)].into_iter().chain(definitions).map(section).collect::<String>()
        ),
    );
}

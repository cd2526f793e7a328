//! What a file of the `conda` key asks for, and environment.yml as `conda env create` reads it.

use std::sync::Arc;

use super::Request;
use crate::diagnostic::{Code, Diagnostic, Report, SourceFile};
use crate::formats::yaml::de::Spanned;
use crate::formats::yaml::{self, Entry, Node, Value};
use crate::model::{Line, VariableName};
use crate::spec::{Root, Text};

#[derive(Default)]
pub struct EnvironmentFile {
    pub channels: Vec<Text>,
    /// The user's `.condarc` adds none to them.
    pub has_all_channels: bool,
    /// A package comes from the first channel that has any version of it.
    pub takes_first_channel: bool,
    pub requests: Vec<Request>,
    /// Lines of a requirements file.
    pub pip: Vec<Text>,
    /// More such lines, of a lock that has all that their packages need.
    pub locked_pip: Vec<Text>,
    pub variables: Vec<(VariableName, Spanned<Line>)>,
}

/// The image decides the name, the prefix and the platform. The last two are conda-lock's.
const IGNORED: [&str; 4] = ["name", "prefix", "platforms", "category"];

fn invalid(message: impl Into<String>, node: &Node) -> Diagnostic {
    Diagnostic::error(Code::ManifestInvalid, message).at(&node.at)
}

/// The texts of a list, which may be absent.
fn texts(key: &str, list: &Node, report: &mut Report) -> Vec<Text> {
    report.extend(
        matches!(list.value, Value::Text(_) | Value::Map(_)).then(|| invalid(format!("`{key}` must be a list"), list)),
    );
    let items = list.items().iter().filter(|item| !matches!(item.value, Value::Null));
    let text = |item: &Node| {
        let text = item.text().ok_or_else(|| invalid(format!("an entry of `{key}` must be text"), item))?;
        Ok(Spanned { value: text.trim().to_owned(), at: item.at.clone() })
    };
    items.filter_map(|item| report.keep(text(item))).collect()
}

/// Whether a YAML file has the keys of an environment.yml, whatever its name.
pub fn is_environment_file(file: &Arc<SourceFile>) -> bool {
    let has_packages =
        |top: Node| top.get("dependencies").is_some_and(|list| list.items().iter().any(|item| item.text().is_some()));
    yaml::parse(file).is_ok_and(has_packages)
}

impl EnvironmentFile {
    /// `environment` is the one to take of a pixi workspace.
    pub fn read(root: &Root, path: &Text, environment: Option<&Text>, report: &mut Report) -> Self {
        let (mut own, name) = (Self::default(), path.rsplit('/').next().unwrap_or(path).trim());
        let is_lock = name.contains("lock");
        let file = if is_lock { root.read_lock(path, &path.at) } else { root.read(path, &path.at) };
        let Some(file) = &report.keep(file) else { return own };
        if name == "pixi.lock" {
            let help = "name the pixi.toml or pyproject.toml beside it; the lock then decides the versions";
            report.push(Diagnostic::error(Code::ManifestInvalid, "pixi.lock is no manifest").help(help).at(&path.at));
            return own;
        } else if name.ends_with(".toml") {
            return Self::of_pixi(root, file, environment, report);
        } else if !name.ends_with(".yml") && !name.ends_with(".yaml") {
            own.read_list(file, report);
            return own;
        }
        let Some(top) = report.keep(if is_lock { yaml::parse_large(file) } else { yaml::parse(file) }) else {
            return own;
        };
        if top.get("package").is_some() && top.get("metadata").is_some() {
            own.read_conda_lock(&top, report);
            return own;
        }
        if top.get("dependencies").is_none() {
            report.push(
                invalid(format!("{} has no `dependencies`", file.name), &top).help("name a conda environment file"),
            );
        }
        for entry in top.entries() {
            match &*entry.key {
                "channels" => own.channels = texts("channels", &entry.node, report),
                "dependencies" => own.read_dependencies(&entry.node, report),
                "variables" => own.read_variables(&entry.node, report),
                key if IGNORED.contains(&key) => {}
                key => report.push(
                    Diagnostic::warning(
                        Code::ManifestInvalid,
                        format!("conda ignores the key `{key}`, and so does pinforge"),
                    )
                    .help(crate::model::wording::suggest(key, ["channels", "dependencies", "variables"]))
                    .at(&entry.at),
                ),
            }
        }
        own
    }

    /// One request a line, as `conda install --file` takes them.
    fn read_list(&mut self, file: &Arc<SourceFile>, report: &mut Report) {
        let lines = file.lines().map(|(start, line)| (line.trim(), file.at(start..start + line.len())));
        let lines: Vec<_> = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).collect();
        if let Some(start) = lines.iter().position(|(line, _)| *line == "@EXPLICIT") {
            // conda-lock writes Python packages into such a list as comments.
            for (start, line) in file.lines() {
                let pip = line.strip_prefix("# pip ").map(|line| line.replace("#sha256=", " --hash=sha256:"));
                self.locked_pip.extend(pip.map(|value| Spanned { value, at: file.at(start..start + line.len()) }));
            }
            return self.read_explicit(&lines[start + 1..], report);
        }
        for (line, at) in lines {
            let text = line.split_once('#').map_or(line, |(before, _)| before).trim();
            self.requests.extend(report.keep(Request::parse(text, &at.narrowed(text))));
        }
    }

    fn read_dependencies(&mut self, list: &Node, report: &mut Report) {
        let (maps, plain): (Vec<Node>, _) =
            list.items().iter().cloned().partition(|item| matches!(item.value, Value::Map(_)));
        let plain =
            if list.items().is_empty() { list.clone() } else { Node { value: Value::List(plain), ..list.clone() } };
        let mut dependencies = texts("dependencies", &plain, report);
        for entry in maps.iter().flat_map(Node::entries) {
            match &*entry.key {
                "pip" => self.pip.extend(texts("pip", &entry.node, report)),
                // mamba's selectors, as in `sel(linux): gcc`.
                "sel(linux)" | "sel(unix)" => {
                    let one = Node { value: Value::List(vec![entry.node.clone()]), ..entry.node.clone() };
                    dependencies.extend(texts("dependencies", &one, report));
                }
                "sel(osx)" | "sel(win)" => {}
                key => report.push(invalid(format!("`{key}` is no package, and no `pip:` part"), &entry.node)),
            }
        }
        dependencies.retain(is_for_linux);
        self.requests = dependencies.iter().filter_map(|text| report.keep(Request::parse(text, &text.at))).collect();
    }

    fn read_variables(&mut self, map: &Node, report: &mut Report) {
        for entry in map.entries() {
            // conda sets a value as it is written.
            let value = entry.node.text().map_or(String::new(), |text| text.replace('$', r"\$"));
            self.add_variable(entry, &value, report);
        }
    }

    /// `value` is in the syntax of `env`.
    pub(super) fn add_variable(&mut self, entry: &Entry, value: &str, report: &mut Report) {
        let pair =
            entry.key.parse().and_then(|name| Ok((name, Spanned { value: value.parse()?, at: entry.node.at.clone() })));
        self.variables.extend(report.keep(pair.map_err(|why: String| invalid(why, &entry.node))));
    }
}

/// conda-lock's selectors are comments, as in `- pywin32  # [win]`.
fn is_for_linux(text: &Text) -> bool {
    let rest = text.at.file.text.get(text.at.range.end..).and_then(|rest| rest.lines().next());
    let selector = rest.and_then(|rest| rest.split_once("# [")?.1.split_once(']')).map(|(selector, _)| selector.trim());
    !matches!(selector, Some("win" | "win64" | "osx" | "not linux" | "not unix"))
}

//! environment.yml, as `conda env create` reads it.

use std::sync::Arc;

use crate::diagnostic::{Code, Diagnostic, Report, SourceFile};
use crate::formats::yaml::de::Spanned;
use crate::formats::yaml::{self, Node, Value};
use crate::model::{Line, VariableName};
use crate::spec::Text;

#[derive(Default)]
pub struct EnvironmentFile {
    pub channels: Vec<Text>,
    pub dependencies: Vec<Text>,
    /// Lines of a requirements file.
    pub pip: Vec<Text>,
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

impl EnvironmentFile {
    pub fn read(file: &Arc<SourceFile>, report: &mut Report) -> Self {
        let mut own = Self::default();
        if !file.name.ends_with(".yml") && !file.name.ends_with(".yaml") {
            own.read_list(file, report);
            return own;
        }
        let Some(top) = report.keep(yaml::parse(file)) else { return own };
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
        for (start, line) in file.lines() {
            let text = line.split_once('#').map_or(line, |(before, _)| before).trim();
            let at = file.at(start..start + line.len()).narrowed(text);
            if text == "@EXPLICIT" {
                let help = "name the environment.yml that it was made from; the lock keeps the exact files";
                return report.push(
                    Diagnostic::error(Code::ManifestInvalid, "an explicit list cannot be solved").help(help).at(&at),
                );
            }
            self.dependencies.extend((!text.is_empty()).then(|| Spanned { value: text.to_owned(), at }));
        }
    }

    fn read_dependencies(&mut self, list: &Node, report: &mut Report) {
        let (maps, plain): (Vec<Node>, _) =
            list.items().iter().cloned().partition(|item| matches!(item.value, Value::Map(_)));
        let plain =
            if list.items().is_empty() { list.clone() } else { Node { value: Value::List(plain), ..list.clone() } };
        self.dependencies = texts("dependencies", &plain, report);
        for entry in maps.iter().flat_map(Node::entries) {
            match &*entry.key {
                "pip" => self.pip.extend(texts("pip", &entry.node, report)),
                // mamba's selectors, as in `sel(linux): gcc`.
                "sel(linux)" | "sel(unix)" => {
                    let one = Node { value: Value::List(vec![entry.node.clone()]), ..entry.node.clone() };
                    self.dependencies.extend(texts("dependencies", &one, report));
                }
                "sel(osx)" | "sel(win)" => {}
                key => report.push(invalid(format!("`{key}` is no package, and no `pip:` part"), &entry.node)),
            }
        }
        self.dependencies.retain(is_for_linux);
    }

    fn read_variables(&mut self, map: &Node, report: &mut Report) {
        for entry in map.entries() {
            // conda sets a value as it is written.
            let value = entry.node.text().map_or(String::new(), |text| text.replace('$', r"\$"));
            let pair = entry
                .key
                .parse()
                .and_then(|name| Ok((name, Spanned { value: value.parse()?, at: entry.node.at.clone() })));
            self.variables.extend(report.keep(pair.map_err(|why: String| invalid(why, &entry.node))));
        }
    }
}

/// conda-lock's selectors are comments, as in `- pywin32  # [win]`.
fn is_for_linux(text: &Text) -> bool {
    let rest = text.at.file.text.get(text.at.range.end..).and_then(|rest| rest.lines().next());
    let selector = rest.and_then(|rest| rest.split_once("# [")?.1.split_once(']')).map(|(selector, _)| selector.trim());
    !matches!(selector, Some("win" | "win64" | "osx" | "not linux" | "not unix"))
}

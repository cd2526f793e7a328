//! Where an environment's lists stand, and the edits that add a package to them or take one out.

use super::{Environment, Project};
use crate::diagnostic::{Diagnostic, Edit, Position, SourceFile};
use crate::ecosystems::{conda, python, system};
use crate::formats::yaml::{self, Entry, Node};
use crate::model::wording;

#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    Apt,
    Rpm,
    Pip,
    Conda,
}

/// `apt:NAME`, `rpm:NAME`, `pip:NAME` or `conda:NAME`, perhaps with a version.
#[derive(Clone)]
pub struct Package {
    manager: Manager,
    /// In its normal form.
    name: String,
    /// As it goes into a list.
    pub text: String,
}

impl std::str::FromStr for Package {
    type Err = String;

    fn from_str(argument: &str) -> Result<Self, String> {
        let (manager, text) =
            argument.split_once(':').map_or(("", ""), |(manager, text)| (manager.trim(), text.trim()));
        if text.contains(char::is_control) || text.contains(" #") || text.contains("{{") {
            return Err("a package is one line, with no comment and no `{{`".to_owned());
        }
        let at = SourceFile::inline("the command line", text).at(0..text.len());
        let why = |refusal: Diagnostic| wording::join([&refusal.message].into_iter().chain(&refusal.help), "; ");
        let (manager, name) = match manager {
            "apt" => (Manager::Apt, system::name_in_entry(text, at).map_err(why)?),
            "rpm" => (Manager::Rpm, system::name_in_rpm_entry(text, at).map_err(why)?),
            "conda" => (Manager::Conda, conda::Request::parse(text, &at).map_err(why)?.name),
            "pip" if python::parse::requirement(text).is_ok() => (Manager::Pip, python::normal_name(text)),
            "pip" => return Err("write a requirement such as `pip:idna`, `pip:idna==3.10` or `pip:idna>=3`".to_owned()),
            _ => {
                return Err(format!(
                    "say where it comes from: `apt:{0}`, `rpm:{0}`, `pip:{0}` or `conda:{0}`",
                    argument.rsplit(':').next().unwrap_or(argument)
                ));
            }
        };
        Ok(Self { manager, name, text: text.to_owned() })
    }
}

impl Package {
    /// The entries of an environment's lists that name it. Of several Pythons, the first counts.
    fn entries(&self, environment: &Environment) -> Vec<ListEntry> {
        let entry = |text: String, at: Position| ListEntry { text, at };
        match self.manager {
            Manager::Apt => {
                let named = environment
                    .platforms
                    .iter()
                    .flat_map(|platform| environment.system.entries_for(&self.name, *platform));
                named.map(|(text, at)| entry(text, at)).collect()
            }
            Manager::Rpm => {
                let named = environment
                    .platforms
                    .iter()
                    .flat_map(|platform| environment.system.rpm_entries_for(&self.name, *platform));
                named.map(|(text, at)| entry(text, at)).collect()
            }
            Manager::Pip => {
                let Some(requirements) = environment.venvs.first().map(|venv| &venv.requirements) else {
                    return Vec::new();
                };
                let lines = requirements
                    .by_name()
                    .filter(|(name, ..)| *name == self.name)
                    .map(|(_, text, at)| entry(text.to_owned(), at.narrowed(text)));
                let sources = requirements.sources.iter().filter(|source| source.name.as_ref() == Some(&self.name));
                lines.chain(sources.map(|source| entry(source.as_requirement(), source.at.clone()))).collect()
            }
            Manager::Conda => {
                let requests = environment.prefixes.iter().take(1).flat_map(|prefix| &prefix.packages);
                requests
                    .filter(|own| !own.is_implied && own.name == self.name)
                    .map(|own| entry(own.text.clone(), own.at.narrowed(&own.text)))
                    .collect()
            }
        }
    }

    /// Its text in place of the entry `old`, with what `old` says beside a version and the text leaves unsaid.
    fn in_place_of(&self, old: &str) -> String {
        if self.manager == Manager::Rpm {
            return self.text.clone();
        }
        let (old, new) = (EntryParts::of(self.manager, old), EntryParts::of(self.manager, &self.text));
        let either = |new: &str, old: &str| if new.is_empty() { old.to_owned() } else { new.to_owned() };
        let version = either(new.version, old.version);
        let mut marker = either(new.marker, old.marker);
        // A `;` straight after an address would be a part of the address.
        if version.contains("://") && marker.starts_with(';') {
            marker.insert(0, ' ');
        }
        let (channel, qualifier) = (either(new.channel, old.channel), either(new.qualifier, old.qualifier));
        format!("{channel}{}{qualifier}{version}{marker}", new.name)
    }

    fn is_bare(&self) -> bool {
        if self.manager == Manager::Rpm {
            return self.text == self.name;
        }
        !self.text.contains(|c: char| "=<>!~/@[;: ".contains(c))
    }
}

struct ListEntry {
    /// As it was read: without quotes, escapes or a comment.
    text: String,
    at: Position,
}

/// The text of a list's entry, cut where `add` may keep the old part. A part that is absent is empty.
struct EntryParts<'a> {
    /// conda's `channel::`.
    channel: &'a str,
    name: &'a str,
    /// pip's `[extras]`, or apt's `:architecture`.
    qualifier: &'a str,
    version: &'a str,
    /// pip's `; marker`, with the spaces before it.
    marker: &'a str,
}

impl<'a> EntryParts<'a> {
    fn of(manager: Manager, text: &'a str) -> Self {
        let cut = |text: &'a str, at: Option<usize>| text.split_at(at.unwrap_or(text.len()));
        let channel_end = text.rfind("::").filter(|_| manager == Manager::Conda).map_or(0, |at| at + "::".len());
        let (channel, rest) = text.split_at(channel_end);
        let marker_start = rest.find(';').filter(|_| manager == Manager::Pip).map(|at| rest[..at].trim_end().len());
        let (rest, marker) = cut(rest, marker_start);
        let (name, rest) = cut(rest, rest.find(|c: char| !c.is_ascii_alphanumeric() && !"-_.+".contains(c)));
        let (qualifier, version) = match manager {
            Manager::Pip if rest.trim_start().starts_with('[') => cut(rest, rest.find(']').map(|at| at + 1)),
            Manager::Apt if rest.starts_with(':') => cut(rest, rest.find(['=', '<', '>', '!', '/', ' '])),
            _ => ("", rest),
        };
        Self { channel, name, qualifier, version, marker }
    }
}

fn is_yaml(file: &SourceFile) -> bool {
    file.name.ends_with(".yml") || file.name.ends_with(".yaml")
}

/// A project's manifest or its lock, which that project's own tool edits.
fn is_another_tools(file: &SourceFile) -> bool {
    let has_line = |wanted: &str| file.lines().any(|(_, line)| line.trim_end() == wanted);
    file.name.ends_with(".toml")
        || file.name.ends_with(".lock")
        || has_line("@EXPLICIT")
        || (is_yaml(file) && has_line("package:"))
}

/// Such a file would lose a new line when it is made again, and with hashes it would refuse one.
fn is_compiled(file: &SourceFile) -> bool {
    !is_yaml(file) && (file.text.contains("--hash") || file.text.contains("autogenerated by"))
}

/// The lists that one environment has to itself and to those that extend it.
pub struct Lists<'a> {
    project: &'a Project,
    own: Entry,
    /// The environments that an edit must leave alone.
    others: Vec<Entry>,
}

impl<'a> Lists<'a> {
    pub fn of(project: &'a Project, name: &str) -> Result<Self, Diagnostic> {
        let top = yaml::parse(&project.root.spec()?)?;
        let all = top.get("environments").map_or(&[][..], Node::entries);
        let named = |name: &str| all.iter().find(|entry| *entry.key == *name);
        let unknown = || {
            Diagnostic::usage(format!("there is no environment `{name}`"))
                .help(wording::suggest(name, all.iter().map(|entry| &*entry.key)))
        };
        let is_heir = |entry: &Entry| {
            std::iter::successors(Some(entry), |entry| named(entry.node.text_of("extends")?))
                .any(|entry| *entry.key == *name)
        };
        let others = all.iter().filter(|entry| !is_heir(entry)).cloned().collect();
        Ok(Self { project, own: named(name).ok_or_else(unknown)?.clone(), others })
    }

    fn entries(&self, package: &Package, name: &str) -> Vec<ListEntry> {
        let cells = self.project.environments.iter().filter(|cell| *cell.name == *name);
        let mut all: Vec<ListEntry> = cells.flat_map(|cell| package.entries(cell)).collect();
        all.sort_by_key(|entry| (entry.at.file.name.clone(), entry.at.range.start));
        all.dedup_by(|a, b| a.at == b.at);
        all
    }

    /// Each entry that names the package, with its place.
    pub fn entries_for(&self, package: &Package) -> Vec<(String, Position)> {
        self.entries(package, &self.own.key).into_iter().map(|entry| (entry.text, entry.at)).collect()
    }

    pub fn has(&self, package: &Package) -> bool {
        !self.entries(package, &self.own.key).is_empty()
    }

    /// The environments that have the package, among those that an edit must leave alone.
    pub fn others_with(&self, package: &Package) -> Vec<String> {
        self.others
            .iter()
            .filter(|other| !self.entries(package, &other.key).is_empty())
            .map(|other| other.key.to_string())
            .collect()
    }

    /// Why an entry is not this environment's to change, and what to do instead.
    fn refusal(&self, package: &Package, at: &Position) -> Option<Diagnostic> {
        let sharing =
            self.others.iter().find(|other| self.entries(package, &other.key).iter().any(|entry| entry.at == *at));
        let (why, help) = match sharing {
            Some(other) if at.file.name == crate::spec::FILE_NAME => {
                (format!("it comes from `{}`", other.key), format!("change it there, with `-e {}`", other.key))
            }
            Some(other) => {
                (format!("`{}` has this list too", other.key), "edit the list, and run `pinforge lock`".to_owned())
            }
            None if is_another_tools(&at.file) => (
                "it is the project's own dependency".to_owned(),
                "change it with the project's own tool or by hand, and run `pinforge lock`".to_owned(),
            ),
            None if package.manager == Manager::Pip
                && (is_compiled(&at.file)
                    || at.file.text[at.range.start..]
                        .lines()
                        .next()
                        .is_some_and(|line| line.trim_end().ends_with('\\'))) =>
            {
                (
                    "a tool has written its entry, or that has several lines".to_owned(),
                    "change what the file is made from, and run `pinforge lock`".to_owned(),
                )
            }
            None if at.text().contains("{{") => {
                ("it depends on the matrix".to_owned(), "edit it, and run `pinforge lock`".to_owned())
            }
            None => return None,
        };
        Some(Diagnostic::usage(format!("`{}` is left as it is, since {why}", package.name)).help(help).at(at))
    }

    /// The edits for the first entry that names the package.
    pub fn remove(&self, package: &Package) -> Result<Vec<Edit>, Diagnostic> {
        let absent = || {
            Diagnostic::usage(format!("no list of `{}` has `{}`", self.own.key, package.name))
                .help(format!("if it is in the image, `pinforge why {}` shows what brings it", package.name))
        };
        let at = self.entries(package, &self.own.key).into_iter().next().ok_or_else(absent)?.at;
        self.refusal(package, &at)
            .map_or_else(|| Ok(if is_yaml(&at.file) { yaml::edit::remove(&at) } else { vec![Edit::removal(&at)] }), Err)
    }

    /// `None` if the lists have it already. An entry with another version gets the new one.
    pub fn add(&self, package: &Package) -> Result<Option<Edit>, Diagnostic> {
        let mut present = self.entries(package, &self.own.key);
        // Among entries for several markers or architectures, the one that is named is meant.
        let condition = |text: &str| {
            let parts = EntryParts::of(package.manager, text);
            let condition = if package.manager == Manager::Apt { parts.qualifier } else { parts.marker };
            condition.replace(' ', "").replace('"', "'")
        };
        let is_meant = |entry: &ListEntry| condition(&entry.text) == condition(&package.text);
        if present.iter().any(is_meant) {
            present.retain(is_meant);
        }
        if present.iter().any(|entry| package.is_bare() || entry.text == package.in_place_of(&entry.text)) {
            return Ok(None);
        }
        if let [ListEntry { text: old, at }] = &present[..]
            && self.refusal(package, at).is_none()
        {
            let is_quoted = at.file.text[..at.range.start].ends_with(['"', '\'']);
            let is_yaml = is_yaml(&at.file);
            let at = if is_quoted && is_yaml && at.file.text[at.range.end..].starts_with(['"', '\'']) {
                at.file.at(at.range.start - 1..at.range.end + 1)
            } else {
                at.clone()
            };
            let is_part = is_yaml
                && matches!(package.manager, Manager::Apt | Manager::Rpm)
                && !at.file.text[..at.range.start].trim_end().ends_with(['[', ',', '-']);
            let text = package.in_place_of(old);
            let text = if is_yaml && !is_part { yaml::edit::scalar(&text) } else { text };
            return Ok(Some(Edit::Replace { at, text }));
        }
        let key = match package.manager {
            Manager::Apt => "apt",
            Manager::Rpm => "rpm",
            Manager::Pip => "python",
            Manager::Conda => "conda",
        };
        let is_null =
            |keys: &[&str]| self.own.node.path(keys).is_some_and(|node| matches!(node.value, yaml::Value::Null));
        if self.own.node.get("extends").is_some() && (is_null(&[key]) || is_null(&[key, "packages"])) {
            let message = format!(
                "`{}` drops what it inherits under `{key}`, and a new entry would bring that back",
                self.own.key
            );
            return Err(Diagnostic::usage(message).help("give it a list file of its own").at(&self.own.at));
        }
        let in_spec = || yaml::edit::append(&self.own.node, &self.own.at, &[key, "packages"], &package.text);
        self.to_file(package)?.map_or_else(in_spec, Ok).map(Some)
    }

    /// The files that it names under these keys, for every cell and platform, and that no other environment names.
    fn files(&self, key: &str, list: &str) -> Result<Vec<std::sync::Arc<SourceFile>>, Diagnostic> {
        let named = |entry: &Entry| -> Vec<Node> {
            let first = entry.node.get(key).and_then(|node| node.items().first());
            first.and_then(|node| node.get(list)).map_or(Vec::new(), |node| node.items().to_vec())
        };
        let shared: Vec<Node> = self.others.iter().flat_map(named).collect();
        let is_own = |path: &&str| {
            !path.contains("{{") && !shared.iter().any(|other| other.text().or(other.text_of("path")) == Some(path))
        };
        let own = named(&self.own);
        own.iter().filter_map(|node| Some(self.project.root.read(node.text().filter(is_own)?, &node.at))).collect()
    }

    fn to_file(&self, package: &Package) -> Result<Option<Edit>, Diagnostic> {
        let last_line = |file: &std::sync::Arc<SourceFile>| {
            let end = file.text.trim_end().len();
            Edit::AddLine { at: file.at(end..end), text: package.text.clone() }
        };

        match package.manager {
            // The last list is the top layer, so the others need no new build.
            Manager::Apt => Ok(self.files("apt", "manifests")?.last().map(last_line)),
            Manager::Rpm => Ok(self.files("rpm", "manifests")?.last().map(last_line)),
            Manager::Conda => match self.files("conda", "files")?.iter().find(|file| !is_another_tools(file)) {
                Some(file) if is_yaml(file) => {
                    let top = yaml::parse(file)?;
                    yaml::edit::append(&top, &top.at, &["dependencies"], &package.text).map(Some)
                }
                other => Ok(other.map(last_line)),
            },
            Manager::Pip => {
                if let Some(file) = self
                    .files("python", "requirements")?
                    .iter()
                    .find(|file| !file.name.ends_with(".toml") && !is_compiled(file))
                {
                    return Ok(Some(last_line(file)));
                }
                for file in self.files("conda", "files")?.iter().filter(|file| is_yaml(file) && !is_another_tools(file))
                {
                    let top = yaml::parse(file)?;
                    if let Some(part) =
                        top.get("dependencies").into_iter().flat_map(Node::items).find(|item| item.get("pip").is_some())
                    {
                        return yaml::edit::append(part, &part.at, &["pip"], &package.text).map(Some);
                    }
                }
                Ok(None)
            }
        }
    }
}

//! One environment of a pixi workspace, from pixi.toml or from `tool.pixi` in a pyproject.toml.

use std::sync::Arc;

use super::Request;
use super::environment_file::EnvironmentFile;
use super::index::subdir;
use super::locks::PLATFORMS;
use crate::diagnostic::{Code, Diagnostic, Position, Report, SourceFile};
use crate::formats::toml_tree;
use crate::formats::yaml::de::Spanned;
use crate::formats::yaml::{self, Entry, Node};
use crate::model::{Platform, wording};
use crate::spec::{Root, Text};

pub const DEFAULT_ENVIRONMENT: &str = "default";

pub struct Manifest {
    /// Its whole file.
    top: Node,
    is_pyproject: bool,
}

fn invalid(message: String, at: &Position) -> Diagnostic {
    Diagnostic::error(Code::ManifestInvalid, message).at(at)
}

fn items(node: Option<&Node>) -> &[Node] {
    node.map_or(&[], Node::items)
}

fn entries(node: Option<&Node>) -> &[Entry] {
    node.map_or(&[], Node::entries)
}

fn spanned(node: &Node) -> Option<Text> {
    Some(Spanned { value: node.text()?.to_owned(), at: node.at.clone() })
}

fn name_of(requirement: &str) -> String {
    let end = requirement.find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
    requirement[..end.unwrap_or(requirement.len())].to_lowercase().replace(['_', '.'], "-")
}

impl Manifest {
    /// `None` for a pyproject.toml that has no pixi workspace.
    pub fn read(file: &Arc<SourceFile>) -> Result<Option<Self>, Diagnostic> {
        let top = toml_tree::parse(file, Code::ManifestInvalid)?;
        let manifest = Self { top, is_pyproject: file.name.ends_with("pyproject.toml") };
        Ok(manifest.workspace().is_some().then_some(manifest))
    }

    /// The tables of pixi, which also are the default feature.
    fn tables(&self) -> Option<&Node> {
        if self.is_pyproject { self.top.path(&["tool", "pixi"]) } else { Some(&self.top) }
    }

    fn workspace(&self) -> Option<&Node> {
        self.tables()?.get("workspace").or(self.tables()?.get("project"))
    }

    pub fn environments(&self) -> Vec<&str> {
        let named = entries(self.tables().and_then(|own| own.get("environments"))).iter().map(|entry| &*entry.key);
        [DEFAULT_ENVIRONMENT].into_iter().chain(named.filter(|name| *name != DEFAULT_ENVIRONMENT)).collect()
    }

    /// What an environment asks for. The first feature has the most say.
    pub fn requests(&self, environment: &str, report: &mut Report) -> EnvironmentFile {
        let mut all = EnvironmentFile::default();
        let own = self.tables().and_then(|tables| tables.path(&["environments", environment]));
        let named = items(own.and_then(|own| if own.entries().is_empty() { Some(own) } else { own.get("features") }));
        let mut features = Vec::new();
        for (name, node) in named.iter().filter_map(|node| Some((node.text()?, node))) {
            let feature = self.tables().and_then(|tables| tables.path(&["feature", name]));
            if !self.add_of_project(name, &mut all.pip) && feature.is_none() {
                report.push(invalid(format!("there is no feature `{name}`"), &node.at));
            }
            features.extend(feature);
        }
        if own.and_then(|own| own.text_of("no-default-feature")) != Some("true") {
            features.extend(self.tables());
            let project = self.top.get("project").filter(|_| self.is_pyproject);
            all.pip.extend(items(project.and_then(|own| own.get("dependencies"))).iter().filter_map(spanned));
            let range = project.and_then(|own| spanned(own.get("requires-python")?));
            if let Some(range) =
                range.filter(|_| self.tables().is_some_and(|own| own.path(&["dependencies", "python"]).is_none()))
            {
                let request = Request::parse(&format!("python{}", range.replace(' ', "")), &range.at);
                all.requests.extend(report.keep(request));
            }
        }
        let mut channels: Vec<&Node> =
            features.iter().copied().chain(self.workspace()).flat_map(|own| items(own.get("channels"))).collect();
        channels.sort_by_key(|own| {
            std::cmp::Reverse(own.text_of("priority").and_then(|own| own.parse().ok()).unwrap_or(0_i64))
        });
        all.channels = channels.into_iter().filter_map(|own| spanned(own.get("channel").unwrap_or(own))).collect();
        all.has_all_channels = true;
        all.takes_first_channel = self.workspace().and_then(|own| own.text_of("channel-priority")) != Some("disabled");
        for options in features.iter().copied().chain(self.workspace()).filter_map(|own| own.get("pypi-options")) {
            let flags = [
                ("index-url", "--index-url"),
                ("extra-index-urls", "--extra-index-url"),
                ("find-links", "--find-links"),
            ];
            for (key, flag) in flags {
                let places = items(options.get(key)).iter().filter_map(|own| spanned(own.get("url").unwrap_or(own)));
                all.pip.extend(places.map(|url| Spanned { value: format!("{flag} {}", url.value), at: url.at }));
            }
        }
        // Of two features that set a variable, the later one in this list wins.
        features.iter().rev().for_each(|feature| add_feature(feature, &mut all, report));
        all
    }

    /// In a pyproject.toml, an extra or a dependency group is a feature too. Says whether there is one of this name.
    fn add_of_project(&self, feature: &str, lines: &mut Vec<Text>) -> bool {
        let own_name = self.top.path(&["project", "name"]).and_then(Node::text).map(name_of);
        let (mut pending, mut seen, mut is_found) = (vec![feature.to_owned()], Vec::new(), false);
        while let Some(name) = pending.pop().filter(|_| self.is_pyproject) {
            if seen.contains(&name) {
                continue;
            }
            let tables = [self.top.path(&["project", "optional-dependencies"]), self.top.get("dependency-groups")];
            for list in tables.into_iter().flat_map(entries).filter(|list| name_of(&list.key) == name_of(&name)) {
                is_found = true;
                for item in list.node.items() {
                    pending.extend(item.text_of("include-group").map(str::to_owned));
                    let Some(line) = spanned(item) else { continue };
                    match line.split(['[', ']']).nth(1).filter(|_| Some(name_of(&line)) == own_name) {
                        Some(extras) => pending.extend(extras.split(',').map(|extra| extra.trim().to_owned())),
                        None => lines.push(line),
                    }
                }
            }
            seen.push(name);
        }
        is_found
    }
}

fn add_feature(feature: &Node, all: &mut EnvironmentFile, report: &mut Report) {
    // From the widest target to the narrowest, whose entry for a package replaces the others.
    let tables_for = |platform: Platform| {
        let targets =
            ["unix", "linux", subdir(platform)].into_iter().filter_map(|name| feature.path(&["target", name]));
        [feature].into_iter().chain(targets).collect::<Vec<&Node>>()
    };
    let chosen = |platform: Platform, keys: &[&str]| {
        let mut chosen: Vec<&Entry> = Vec::new();
        for entry in
            tables_for(platform).into_iter().flat_map(|table| keys.iter().flat_map(|key| entries(table.get(key))))
        {
            chosen.retain(|other| other.key != entry.key);
            chosen.push(entry);
        }
        chosen
    };
    // Each entry once, with its platform if it is not for all.
    let with_platforms = |keys: &[&str]| {
        let [first, second] = PLATFORMS.map(|platform| chosen(platform, keys));
        let is_in = |entry: &Entry, others: &[&Entry]| others.iter().any(|other| other.at == entry.at);
        let of_first = first.iter().map(|entry| (*entry, (!is_in(entry, &second)).then_some(PLATFORMS[0])));
        let of_second = second.iter().filter(|entry| !is_in(entry, &first)).map(|entry| (*entry, Some(PLATFORMS[1])));
        of_first.chain(of_second).collect::<Vec<_>>()
    };
    for (entry, platform) in with_platforms(&["dependencies", "host-dependencies", "build-dependencies"]) {
        all.requests.extend(report.keep(conda_request(entry)).map(|request| Request { platform, ..request }));
    }
    for (entry, platform) in with_platforms(&["pypi-dependencies"]) {
        all.pip.extend(pip_lines(entry, platform).into_iter().map(|value| Spanned { value, at: entry.at.clone() }));
    }
    for variables in tables_for(PLATFORMS[0]).into_iter().filter_map(|table| table.path(&["activation", "env"])) {
        all.read_pixi_variables(variables, report);
    }
}

fn conda_request(entry: &Entry) -> Result<Request, Diagnostic> {
    let (name, node) = (&entry.key, &entry.node);
    if ["path", "git", "url"].iter().any(|key| node.get(key).is_some()) {
        return Err(invalid(format!("pixi builds the conda package `{name}` from source"), &entry.at)
            .help("pinforge installs only built conda packages; publish it to a channel, or build it in a step"));
    }
    let channel = node.text_of("channel").map_or(String::new(), |channel| format!("{channel}::"));
    let version = node.text().or(node.text_of("version")).unwrap_or("*").replace(' ', "");
    let text = match (node.text_of("build"), &*version) {
        (Some(build), _) => format!("{channel}{name} {version} {build}"),
        (None, "*") => format!("{channel}{name}"),
        (None, _) => format!("{channel}{name} {version}"),
    };
    Request::parse(&text, &entry.at)
}

/// The requirement, after the index that it names.
fn pip_lines(entry: &Entry, platform: Option<Platform>) -> Vec<String> {
    let (name, node) = (&entry.key, &entry.node);
    let extras = wording::join(items(node.get("extras")).iter().filter_map(Node::text), ",");
    let named = if extras.is_empty() { name.to_string() } else { format!("{name}[{extras}]") };
    let folder = node.text_of("subdirectory").map_or(String::new(), |folder| format!("#subdirectory={folder}"));
    let line = if let Some(url) = node.text_of("git") {
        let reference = ["rev", "tag", "branch"].iter().find_map(|key| node.text_of(key));
        format!("{named} @ git+{url}{}{folder}", reference.map_or(String::new(), |name| format!("@{name}")))
    } else if let Some(url) = node.text_of("url") {
        format!("{named} @ {url}{folder}")
    } else if let Some(path) = node.text_of("path") {
        format!("{}{named} @ ./{path}", if node.text_of("editable") == Some("true") { "-e " } else { "" })
    } else {
        format!("{named}{}", node.text().or(node.text_of("version")).filter(|own| *own != "*").unwrap_or(""))
    };
    let machine = platform.map(|platform| format!("platform_machine == '{}'", platform.machine()));
    let markers = node.text_of("env-markers").map(|own| format!("({own})")).into_iter().chain(machine);
    let markers = wording::join(markers, " and ");
    let line = if markers.is_empty() { line } else { format!("{line} ; {markers}") };
    node.text_of("index").map(|url| format!("--extra-index-url {url}")).into_iter().chain([line]).collect()
}

impl EnvironmentFile {
    /// A pixi.lock beside the manifest decides the files.
    pub(super) fn of_pixi(root: &Root, file: &Arc<SourceFile>, chosen: Option<&Text>, report: &mut Report) -> Self {
        let Some(manifest) = report.keep(Manifest::read(file)) else { return Self::default() };
        let Some(manifest) = manifest else {
            let help = "name a pixi.toml, or a pyproject.toml with `[tool.pixi.workspace]`";
            report.push(invalid(format!("{} has no pixi workspace", file.name), &file.at(0..0)).help(help));
            return Self::default();
        };
        if let Some(unknown) = chosen.filter(|name| !manifest.environments().contains(&name.as_str())) {
            let message = format!("{} has no environment `{}`", file.name, unknown.value);
            report.push(invalid(message, &unknown.at).help(wording::suggest(unknown, manifest.environments())));
            return Self::default();
        }
        let environment = chosen.map_or(DEFAULT_ENVIRONMENT, |name| name.as_str());
        let mut all = manifest.requests(environment, report);
        let path = format!("{}pixi.lock", &file.name[..file.name.rfind('/').map_or(0, |end| end + 1)]);
        if !root.0.join(&path).exists() {
            return all;
        }
        let Some(top) = report.keep(root.read_lock(&path, &file.at(0..0)).and_then(|lock| yaml::parse_large(&lock)))
        else {
            return all;
        };
        let has_one_index = !all.pip.iter().any(|line| line.starts_with("--"));
        let (asked, before) = (all.requests.len(), report.len());
        all.read_pixi_lock(&top, environment, has_one_index, report);
        // The lock has the commit of each repository.
        all.pip.retain(|line| !line.contains("://") || line.starts_with("--"));
        let (asked, pinned) = all.requests.split_at(asked);
        let is_unmet = |request: &&Request| {
            PLATFORMS.into_iter().filter(|platform| request.is_for(*platform)).any(|platform| {
                let mut own = pinned.iter().filter(|own| own.is_for(platform)).peekable();
                own.peek().is_some() && !own.any(|own| request.is_met_by(own))
            })
        };
        if let Some(unmet) = asked.iter().find(is_unmet).filter(|_| report.len() == before) {
            let message = format!("{path} is out of date for {}\nit was not made for `{}`", file.name, unmet.text);
            let stale = Diagnostic::error(Code::LockStale, message).at(&unmet.at);
            report.push(stale.help("run `pixi lock`; pinforge never changes that file"));
        }
        // The lock has met them, from whatever channel, and a change to one shows as a change to the lock.
        all.requests.iter_mut().for_each(|request| request.spec.channel = None);
        all.channels.clear();
        all
    }

    /// A value that names pixi's own folders means nothing in an image, and is left out.
    fn read_pixi_variables(&mut self, map: &Node, report: &mut Report) {
        for entry in map.entries() {
            let value = entry.node.text().unwrap_or("");
            if value.contains("PIXI_") || value.contains("$(") || value.contains('`') {
                let message = format!("the image does not get `{}`, whose value only pixi can work out", entry.key);
                report.push(Diagnostic::note(Code::NotFollowed, message).help("set it under `env`").at(&entry.at));
                continue;
            }
            self.variables.retain(|(name, _)| **name != *entry.key);
            self.add_variable(entry, value, report);
        }
    }
}

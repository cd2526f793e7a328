//! Other tools' locks: `@EXPLICIT` lists, conda-lock.yml and pixi.lock.

use std::sync::Arc;

use super::Request;
use super::environment_file::EnvironmentFile;
use super::index::subdir;
use crate::diagnostic::{Code, Diagnostic, Position, Report, SourceFile};
use crate::formats::yaml::Node;
use crate::formats::yaml::de::Spanned;
use crate::model::{Platform, wording};

pub const PLATFORMS: [Platform; 2] = [Platform::Amd64, Platform::Arm64];

fn platform_of(name: &str) -> Option<Platform> {
    PLATFORMS.into_iter().find(|platform| subdir(*platform) == name)
}

fn invalid(message: String, at: &Position) -> Diagnostic {
    Diagnostic::error(Code::ManifestInvalid, message).at(at)
}

/// A Python package as a lock has it.
struct LockedWheel<'a> {
    name: &'a str,
    version: &'a str,
    /// Its address or path, unless the default index has it.
    place: Option<&'a str>,
    sha256: Option<&'a str>,
}

impl EnvironmentFile {
    /// `lines` are those after `@EXPLICIT`: an address each, perhaps with `#` and a hash.
    pub(super) fn read_explicit(&mut self, lines: &[(&str, Position)], report: &mut Report) {
        let request = |(line, at): &(&str, Position)| {
            let (url, hash) = line.split_once('#').map_or((*line, None), |(url, hash)| (url, Some(hash)));
            report.keep(Request::of_address(url, hash, None, at))
        };
        let all: Vec<Request> = lines.iter().filter_map(request).collect();
        let subdir_of = |request: &Request| request.file.as_ref().map_or("noarch", |file| file.subdir()).to_owned();
        let compiled = all.iter().find(|request| subdir_of(request) != "noarch");
        let platform = compiled.and_then(|request| platform_of(&subdir_of(request)));
        if let Some(other) = compiled.filter(|_| platform.is_none()) {
            let message = format!("{} is a list for {}", other.at.file.name, subdir_of(other));
            return report.push(invalid(message, &other.at).help("name the list for linux-64 or linux-aarch64"));
        }
        self.requests.extend(all.into_iter().map(|request| Request { platform, ..request }));
    }

    /// As `conda-lock install` does, it takes the categories `main` and `dev`.
    pub(super) fn read_conda_lock(&mut self, top: &Node, report: &mut Report) {
        if top.text_of("version") != Some("1") {
            let message = format!("{} has a format that is not known", top.at.file.name);
            return report.push(invalid(message, &top.at.file.at(0..0)).help("upgrade pinforge"));
        }
        for package in top.get("package").map_or(&[][..], Node::items) {
            let is_taken = matches!(package.text_of("category"), None | Some("main" | "dev"));
            let Some(platform) = package.text_of("platform").and_then(platform_of).filter(|_| is_taken) else {
                continue;
            };
            let (Some(name), Some(url)) = (package.get("name"), package.text_of("url")) else {
                report.push(invalid("this package has no `name` or no `url`".to_owned(), &package.at));
                continue;
            };
            let hash = |kind: &str| package.path(&["hash", kind])?.text();
            if package.text_of("manager") == Some("pip") {
                let place = package.path(&["source", "url"]).and_then(Node::text);
                let (own, version) = (name.text().unwrap_or(""), package.text_of("version").unwrap_or(""));
                self.add_wheel(&LockedWheel { name: own, version, place, sha256: hash("sha256") }, platform, &name.at);
            } else {
                let request = Request::of_address(url, hash("sha256").or(hash("md5")), Some(platform), &name.at);
                self.requests.extend(report.keep(request));
            }
        }
        self.need_linux(&top.at.file, report);
    }

    /// `has_one_index` says that every Python package of an index is from the default one.
    pub(super) fn read_pixi_lock(&mut self, top: &Node, environment: &str, has_one_index: bool, report: &mut Report) {
        let file = &top.at.file;
        let Some(own) = top.path(&["environments", environment]) else {
            let message = format!("{} has no environment `{environment}`", file.name);
            let stale = Diagnostic::error(Code::LockStale, message).at(&file.at(0..0));
            return report.push(stale.help("run `pixi lock`; pinforge never changes that file"));
        };
        let items = |key: &str| top.get(key).map_or(&[][..], Node::items);
        // Before format 6, a package's own entry has its address under `url` or `path`.
        let records: std::collections::HashMap<&str, &Node> = items("packages")
            .iter()
            .filter_map(|record| {
                Some((["conda", "pypi", "url", "path"].iter().find_map(|key| record.text_of(key))?, record))
            })
            .collect();
        let mut seen = Vec::new();
        for list in own.get("packages").map_or(&[][..], Node::entries) {
            // From format 7 on, a platform has a name of its own. The first for each folder of a channel counts.
            let named = items("platforms").iter().find(|platform| platform.text_of("name") == Some(&list.key));
            let platform = platform_of(named.and_then(|named| named.text_of("subdir")).unwrap_or(&list.key));
            let Some(platform) = platform.filter(|platform| !seen.contains(platform)) else { continue };
            seen.push(platform);
            for entry in list.node.items().iter().filter_map(|item| item.entries().first()) {
                let (url, at) = (entry.node.text().unwrap_or(""), &entry.node.at);
                let field = |key: &str| records.get(url)?.text_of(key);
                if &*entry.key != "pypi" {
                    let request = Request::of_address(url, field("sha256").or(field("md5")), Some(platform), at);
                    self.requests.extend(report.keep(request));
                    continue;
                }
                let Some(name) = field("name") else {
                    report.push(invalid(format!("{} does not describe this package", file.name), at));
                    continue;
                };
                let is_indexed = url.starts_with("http") && (has_one_index || !url.ends_with(".whl"));
                let place = (!is_indexed).then(|| url.trim_start_matches("direct+"));
                let version = field("version").unwrap_or("");
                self.add_wheel(&LockedWheel { name, version, place, sha256: field("sha256") }, platform, at);
            }
        }
        self.need_linux(file, report);
    }

    fn need_linux(&self, file: &Arc<SourceFile>, report: &mut Report) {
        if !report.has_errors() && self.requests.iter().all(|request| request.file.is_none()) {
            let message = format!("{} has no packages for {}", file.name, wording::join(PLATFORMS.map(subdir), " or "));
            report.push(
                invalid(message, &file.at(0..0)).help("add that platform, and lock again with the project's own tool"),
            );
        }
    }

    fn add_wheel(&mut self, wheel: &LockedWheel, platform: Platform, at: &Position) {
        let (name, marker) = (wheel.name, format!("; platform_machine == '{}'", platform.machine()));
        let hash = wheel.sha256.map_or(String::new(), |hash| format!(" --hash=sha256:{hash}"));
        let value = match wheel.place {
            None => format!("{name}=={} {marker}{hash}", wheel.version),
            // pixi writes `git+URL?tag=v1#COMMIT`.
            Some(place)
                if let Some((address, commit)) = place.split_once('#').filter(|_| place.starts_with("git+")) =>
            {
                let (address, query) = address.split_once('?').unwrap_or((address, ""));
                let folder = query.split('&').find(|pair| pair.starts_with("subdirectory="));
                let folder = folder.map_or(String::new(), |pair| format!("#{}", pair.replace("%2F", "/")));
                format!("{name} @ {address}@{commit}{folder} {marker}")
            }
            Some(place) if place.contains("://") => format!("{name} @ {place} {marker}{hash}"),
            // The manifest names each folder of the project, and says whether it is editable.
            Some(_) => return,
        };
        self.locked_pip.push(Spanned { value, at: at.clone() });
    }
}

//! Requirements files, as pip reads them.

use super::settings::ALL;
use super::{Kind, Line, Reader, parse};
use crate::diagnostic::{Code, Diagnostic, Position};
use crate::ecosystems::python::source::SourceRequest;
use crate::model::{has_credentials, limits, wording};

/// What the paths in a line are relative to. Each is empty, or ends in a slash.
#[derive(Clone, Copy)]
pub struct Folders<'a> {
    /// For `-r` and `-c`.
    pub files: &'a str,
    /// For a package's folder, which pip looks for where it runs.
    pub packages: &'a str,
}

impl Folders<'_> {
    pub const TOP: Self = Self { files: "", packages: "" };
}

pub fn folder_of(path: &str) -> &str {
    path.rfind('/').map_or("", |end| &path[..=end])
}

impl Reader<'_> {
    pub(super) fn file(&mut self, path: &str, packages: &str, kind: Kind, at: &Position) {
        let Some(file) = self.report.keep(self.root.read(path, at)) else { return };
        match path.rsplit('/').next() {
            Some(name) if name.starts_with("pylock.") && name.ends_with(".toml") => return self.pylock(&file),
            Some(name @ ("pyproject.toml" | "uv.lock")) => {
                let help = format!(
                    "write `project: {}`",
                    Some(folder_of(path)).filter(|folder| !folder.is_empty()).unwrap_or(".")
                );
                return self.refuse(&format!("{name} is no requirements file"), &help, at);
            }
            _ => self.opened += 1,
        }
        if self.open.contains(&file.path) {
            return self.refuse(&format!("{} includes itself", file.name), "remove this line", at);
        }
        if self.open.len() > limits::CHAIN_DEPTH || self.opened > 1000 {
            return self.report.push(Diagnostic::exceeded("the requirements include too many files").at(at));
        }
        if file.lines().any(|(_, line)| line.contains('\r')) {
            let message = format!("the lines of {} end in a carriage return alone", file.name);
            return self.refuse(&message, "save it with LF or CRLF line ends", at);
        }
        self.open.push(file.path.clone());
        let folders = Folders { files: folder_of(&file.name), packages };
        let (mut joined, mut first) = (String::new(), None);
        for (start, line) in file.lines().chain([(file.text.len(), "")]) {
            let comment = line
                .match_indices('#')
                .find(|(index, _)| line[..*index].chars().next_back().is_none_or(char::is_whitespace));
            let line = line[..comment.map_or(line.len(), |(index, _)| index)].trim_end();
            let at = first
                .take()
                .unwrap_or_else(|| file.at(start + line.len() - line.trim_start().len()..start + line.len()));
            joined += line.strip_suffix('\\').unwrap_or(line);
            if line.ends_with('\\') {
                first = Some(at);
            } else {
                self.line(&std::mem::take(&mut joined), folders, kind, &at);
            }
        }
        self.open.pop();
    }

    pub(super) fn line(&mut self, text: &str, folders: Folders, kind: Kind, at: &Position) {
        let hashes =
            text.split("sha256:").skip(1).map(|rest| rest.chars().take_while(char::is_ascii_hexdigit).collect());
        let own = wording::join(text.split_once(" --hash").map_or(text, |(before, _)| before).split_whitespace(), " ");
        let (flag, value) = match own.split_at_checked(2) {
            _ if own.is_empty() => return,
            Some(("--", _)) => own.split_once([' ', '=']).unwrap_or((&own, "")),
            Some((flag, value)) if flag.starts_with('-') => (flag, value.trim()),
            _ => ("", own.as_str()),
        };
        let is_editable = matches!(flag, "-e" | "--editable");
        match flag {
            // Pointing at the line would print the password.
            _ if has_credentials(&own) => {
                let message = format!("an address at {at} holds credentials, which would reach the rendered files");
                let refusal =
                    Diagnostic::error(Code::RequirementInvalid, message).help("put them in your settings or ~/.netrc");
                self.report.push(if self.all.as_pip.is_some() { refusal.softened() } else { refusal });
            }
            "" if value.contains("platform_release") || value.contains("platform_version") => {
                self.refuse("this marker asks about the kernel, which an image does not have", "remove it", at);
            }
            "-r" | "--requirement" | "-c" | "--constraint" => {
                let kind = if matches!(flag, "-c" | "--constraint") { Kind::Constraint } else { kind };
                self.file(
                    &format!("{}{}", folders.files, value.trim_start_matches("file:")),
                    folders.packages,
                    kind,
                    at,
                );
            }
            "-i" | "--index-url" => self.option(&format!("--index-url {value}"), at),
            "-f" | "--find-links" if value.contains("://") => self.option(&format!("--find-links {value}"), at),
            "-f" | "--find-links" => {
                self.refuse("a folder of wheels is not searched", "name each wheel, as `./wheels/NAME.whl`", at)
            }
            "--extra-index-url" | "--no-index" | "--pre" | "--trusted-host" => {
                self.option(&format!("{flag} {value}"), at)
            }
            "--prefer-binary" | "--require-hashes" => {}
            "--no-build-isolation" => _ = self.all.builds.unisolated.insert(ALL.to_owned()),
            "--only-binary" if value == ":none:" => self.all.builds.forbidden.clear(),
            "--only-binary" => {
                let name = |name: &str| if name == ALL { ALL.to_owned() } else { super::normal_name(name) };
                self.all.builds.forbidden.extend(value.split(',').map(str::trim).map(name));
            }
            "--no-binary" if value.starts_with(':') => {
                self.refuse("this would build every package from source", "name each under `python.from-source`", at);
            }
            "--no-binary" => self.all.sdists.extend(value.split(',').map(|name| super::normal_name(name.trim()))),
            _ if let Some((name, path)) = value.split_once("file:///").filter(|(name, _)| !name.contains('+')) => {
                self.absolute_path(name.trim_end_matches([' ', '@']), &format!("/{path}"), at);
            }
            _ if flag.is_empty() || is_editable => match SourceRequest::parse(value, folders.packages, is_editable, at)
            {
                Ok(Some(source)) if kind == Kind::Constraint => {
                    self.refuse(&format!("`{}` cannot be a constraint", source.location), "make it a requirement", at);
                }
                Ok(Some(source)) => self.source(source),
                Ok(None) => self.requirement(value, kind, hashes.collect(), at),
                Err(invalid) => self.unusable_source(invalid),
            },
            _ => self.invalid(&format!("`{flag}` is not an option of requirements files"), "remove it", at),
        }
    }

    /// `pip freeze` writes such a line for a package that was installed from a folder. In a conda prefix, that is a folder
    /// of the machine that built conda's package.
    fn absolute_path(&mut self, name: &str, path: &str, at: &Position) {
        let path = path.split([' ', ';', '#']).next().unwrap_or(path);
        let help = match (std::path::Path::new(path).strip_prefix(&self.root.0), name) {
            (Ok(inner), _) => format!("write its path from the project's top: `./{}`", inner.display()),
            (_, "") => "move it into the project, and write its path from the project's top".to_owned(),
            _ => format!("write `{name}` or `{name}==VERSION`; `pip list --format=freeze` writes every line so"),
        };
        self.refuse(&format!("{path} is a path of one machine, which a lock cannot hold"), &help, at);
    }

    /// Of an index, or of a wheel's address.
    pub(super) fn requirement(&mut self, text: &str, kind: Kind, hashes: Vec<String>, at: &Position) {
        let is_bare_address = text.starts_with("http://") || text.starts_with("https://");
        match (!is_bare_address).then(|| parse::requirement(text)).transpose() {
            Ok(parsed) => self.all.lines.push(Line { kind, text: text.to_owned(), parsed, hashes, at: at.clone() }),
            Err(error) => {
                let has_one_sign =
                    text.split(';').next().is_some_and(|part| part.matches(['=', '<', '>', '!', '~']).eq(["="]));
                let help = if has_one_sign {
                    format!("write `{}`", text.replacen('=', "==", 1))
                } else {
                    "write it as `name[extra]>=1.0,<2 ; marker`".to_owned()
                };
                self.invalid(&format!("`{text}` is not a requirement: {error}"), &help, at);
            }
        }
    }
}

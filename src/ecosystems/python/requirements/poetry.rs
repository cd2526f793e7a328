//! Poetry's own table in a pyproject.toml, as standard requirements.

use std::sync::Arc;

use pep508_rs::MarkerTree;

use super::pip::Folders;
use super::pyproject::{Choice, Lists};
use super::{Kind, Reader, invalid, normal_name, toml_file};
use crate::diagnostic::{Code, Diagnostic, SourceFile};
use crate::formats::toml_tree;
use crate::formats::yaml::de::Spanned;
use crate::formats::yaml::{Entry, Node};
use crate::model::wording;
use crate::spec::Text;

pub struct Poetry(Node);

/// The comparisons of one alternative of a Poetry range, such as `^1.2` or `>=1 <2`.
fn comparisons(range: &str) -> Result<Vec<String>, String> {
    let (mut all, mut sign) = (Vec::new(), String::new());
    for word in range.split([',', ' ']).filter(|word| !word.is_empty()) {
        let (own, version) = word.split_at(word.find(|c: char| !"^~<>=!".contains(c)).unwrap_or(word.len()));
        sign += own;
        if version.is_empty() {
            continue;
        }
        let (sign, version) = (std::mem::take(&mut sign), version.trim_start_matches('v'));
        let plain = version.trim_end_matches(".*");
        let next = |place: &dyn Fn(&[u64]) -> usize| {
            let parsed = plain.parse::<pep440_rs::Version>().map_err(|_| format!("`{version}` is no version"))?;
            let mut parts = parsed.release()[..=place(parsed.release())].to_vec();
            parts.last_mut().into_iter().for_each(|last| *last = last.saturating_add(1));
            Ok::<_, String>([format!(">={plain}"), format!("<{}", wording::join(parts, "."))])
        };
        match &*sign {
            _ if version == "*" => {}
            "^" => all.extend(next(&|parts| parts.iter().position(|part| *part != 0).unwrap_or(parts.len() - 1))?),
            "~" => all.extend(next(&|parts| usize::from(parts.len() > 1))?),
            "" | "=" => all.push(format!("=={version}")),
            "==" | "!=" => all.push(format!("{sign}{version}")),
            _ => all.push(format!("{sign}{plain}")),
        }
    }
    Ok(all)
}

fn alternatives(range: &str) -> Result<Vec<Vec<String>>, String> {
    range.split('|').filter(|own| !own.trim().is_empty()).map(comparisons).collect()
}

/// A Poetry range as a standard one. That has no `||`, so alternatives become the one range that spans them all.
pub fn standard_range(range: &str) -> Result<String, String> {
    let all = alternatives(range)?;
    if all.len() < 2 {
        return Ok(wording::join(all.iter().flatten(), ","));
    }
    let bounds = |sign: char| {
        let of = |own: &Vec<String>| {
            let text = own.iter().find(|text| text.starts_with(sign) || text.starts_with("=="))?;
            let widened = text.strip_suffix(".*").filter(|_| sign == '<').map(|start| format!("{start}.99999"));
            let text = widened.unwrap_or(text.trim_end_matches(".*").to_owned());
            let version: pep440_rs::Version = text.trim_start_matches(['<', '>', '=']).parse().ok()?;
            Some((version, text.replacen("==", &format!("{sign}="), 1)))
        };
        all.iter().map(of).collect::<Option<Vec<_>>>().into_iter().flatten()
    };
    Ok(wording::join(bounds('>').min().into_iter().chain(bounds('<').max()).map(|(_, text)| text), ","))
}

/// The marker for a Poetry range of Pythons, where `3.9` stands for all its patch releases.
pub fn python_marker(range: &str) -> Result<Option<String>, String> {
    let test = |comparison: &String| {
        let (sign, version) = comparison.split_at(comparison.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
        let name = if version.matches('.').count() > 1 { "python_full_version" } else { "python_version" };
        format!("{name} {sign} '{version}'")
    };
    let all = alternatives(range)?;
    let each = all.iter().map(|own| format!("({})", wording::join(own.iter().map(test), " and ")));
    Ok((!all.is_empty() && all.iter().all(|own| !own.is_empty())).then(|| wording::join(each, " or ")))
}

/// Where one constraint of a dependency holds, by its `markers`, `python` and `platform`.
pub fn marker_of(constraint: &Node) -> Result<Option<String>, String> {
    let python = constraint.text_of("python").map(python_marker).transpose()?.flatten();
    let platform =
        constraint.text_of("platform").filter(|own| *own != "*").map(|own| format!("sys_platform == '{own}'"));
    let all: Vec<String> =
        constraint.text_of("markers").map(str::to_owned).into_iter().chain(python).chain(platform).collect();
    Ok(match &all[..] {
        [] => None,
        [only] => Some(only.clone()),
        _ => Some(wording::join(all.iter().map(|own| format!("({own})")), " and ")),
    })
}

/// A dependency's name with the extras that one of its constraints asks for.
pub fn with_extras(name: &str, constraint: &Node) -> String {
    let extras = wording::join(constraint.get("extras").into_iter().flat_map(Node::items).filter_map(Node::text), ",");
    if extras.is_empty() { name.to_owned() } else { format!("{name}[{extras}]") }
}

fn line(name: &str, constraint: &Node) -> Result<String, String> {
    let named = with_extras(name, constraint);
    let folder = constraint.text_of("subdirectory").map_or(String::new(), |folder| format!("#subdirectory={folder}"));
    let own = if let Some(url) = constraint.text_of("git") {
        let reference = ["rev", "tag", "branch"].iter().find_map(|key| constraint.text_of(key));
        format!("{named} @ {}{}{folder}", git_address(url), reference.map_or(String::new(), |name| format!("@{name}")))
    } else if let Some(url) = constraint.text_of("url") {
        format!("{named} @ {url}{folder}")
    } else if let Some(path) = constraint.text_of("path").or(constraint.text_of("file")) {
        format!("{}{named} @ ./{path}", if constraint.text_of("develop") == Some("true") { "-e " } else { "" })
    } else {
        named + &standard_range(constraint.text().or(constraint.text_of("version")).unwrap_or("*"))?
    };
    Ok(marker_of(constraint)?.map_or(own.clone(), |marker| format!("{own} ; {marker}")))
}

/// As pip takes it. Poetry also takes `git@host:path`.
pub fn git_address(url: &str) -> String {
    if url.contains("://") {
        format!("git+{}", url.trim_start_matches("git+"))
    } else {
        format!("git+ssh://{}", url.replacen(':', "/", 1))
    }
}

/// The lines of those constraints of the entries that `is_taken` takes.
fn lines<'a>(
    entries: impl Iterator<Item = &'a Entry>,
    is_taken: impl Fn(&Node) -> bool,
) -> Result<Vec<Text>, Diagnostic> {
    let mut all = Vec::new();
    for entry in entries.filter(|entry| &*entry.key != "python") {
        for constraint in entry.node.items().iter().filter(|constraint| is_taken(constraint)) {
            let unreadable =
                |why| invalid(format!("the dependency `{}` cannot be read: {why}", entry.key), &constraint.at);
            all.push(Spanned { value: line(&entry.key, constraint).map_err(unreadable)?, at: entry.at.clone() });
        }
    }
    Ok(all)
}

fn is_optional(constraint: &Node) -> bool {
    constraint.text_of("optional") == Some("true")
}

impl Poetry {
    pub fn read(file: &Arc<SourceFile>) -> Result<Self, Diagnostic> {
        let top = toml_tree::parse(file, Code::RequirementInvalid)?;
        Ok(Self(top.path(&["tool", "poetry"]).cloned().unwrap_or(top)))
    }

    fn entries(&self, keys: &[&str]) -> std::slice::Iter<'_, Entry> {
        self.0.path(keys).map_or(&[][..], Node::entries).iter()
    }

    pub fn name(&self) -> Option<&str> {
        self.0.text_of("name")
    }

    pub fn is_package(&self) -> bool {
        self.0.text_of("package-mode") != Some("false")
    }

    pub fn has_dependencies(&self) -> bool {
        self.0.get("dependencies").is_some()
    }

    pub fn python(&self) -> Result<Option<Text>, Diagnostic> {
        let Some(node) = self.0.path(&["dependencies", "python"]) else { return Ok(None) };
        let range = node.text().unwrap_or("*");
        // A bare `3.11` would ask for 3.11.0, which no distribution has.
        let is_minor = range.matches('.').count() == 1 && range.chars().all(|c| c.is_ascii_digit() || c == '.');
        let value = if is_minor { Ok(format!("=={range}.*")) } else { standard_range(range) };
        let value = value.map_err(|why| invalid(why, &node.at))?;
        Ok((!value.is_empty()).then(|| Spanned { value, at: node.at.clone() }))
    }

    pub fn dependencies(&self) -> Result<Vec<Text>, Diagnostic> {
        lines(self.entries(&["dependencies"]), |constraint| !is_optional(constraint))
    }

    pub fn extras(&self) -> Result<Lists, Diagnostic> {
        let of_extra = |extra: &Entry| {
            let names: Vec<String> = extra.node.items().iter().filter_map(Node::text).map(normal_name).collect();
            let entries = self.entries(&["dependencies"]).filter(|entry| names.contains(&normal_name(&entry.key)));
            Ok((normal_name(&extra.key), lines(entries, is_optional)?))
        };
        self.entries(&["extras"]).map(of_extra).collect()
    }

    pub fn groups(&self) -> Result<Lists, Diagnostic> {
        let mut all = Lists::new();
        for group in self.entries(&["group"]) {
            let (mut names, mut next) = (vec![&*group.key], 0);
            while let Some(name) = names.get(next).copied() {
                let own = lines(self.entries(&["group", name, "dependencies"]), |_| true)?;
                all.entry(normal_name(&group.key)).or_default().extend(own);
                for included in self
                    .0
                    .path(&["group", name, "include-groups"])
                    .into_iter()
                    .flat_map(Node::items)
                    .filter_map(Node::text)
                {
                    names.extend((!names.contains(&included)).then_some(included));
                }
                next += 1;
            }
        }
        if self.0.get("dev-dependencies").is_some() {
            all.entry("dev".to_owned()).or_default().extend(lines(self.entries(&["dev-dependencies"]), |_| true)?);
        }
        Ok(all)
    }

    /// The names of the sources that a dependency may come from, with these extras.
    pub fn sources_of(&self, name: &str, choice: &Choice) -> Vec<&str> {
        let may_hold = |constraint: &&Node| {
            let is_on = |extra: &str| choice.extras.contains(extra);
            marker_of(constraint)
                .and_then(|own| toml_file::on_linux(own.as_deref(), &is_on))
                .is_ok_and(|own| !own.is_false())
        };
        let own = self.entries(&["dependencies"]).filter(|entry| normal_name(&entry.key) == name);
        own.flat_map(|entry| entry.node.items())
            .filter(may_hold)
            .filter_map(|constraint| constraint.text_of("source"))
            .collect()
    }

    /// Whether `poetry install` leaves a group out.
    pub fn is_optional_group(&self, name: &str) -> bool {
        self.entries(&["group"]).any(|group| normal_name(&group.key) == name && is_optional(&group.node))
    }
}

impl Reader<'_> {
    /// The indexes of `tool.poetry.source`, and the dependencies that name one.
    pub(super) fn poetry_sources(&mut self, poetry: &Poetry, choice: &Choice) -> Result<(), Diagnostic> {
        let sources = poetry.0.get("source").map_or(&[][..], Node::items);
        let is_primary = |source: &Node| {
            source.text_of("secondary") != Some("true")
                && matches!(source.text_of("priority"), None | Some("primary" | "default"))
        };
        // A primary source takes the place of the default index, which is the one source with no address.
        let mut has_default =
            sources.iter().any(|source| source.get("url").is_none() && source.text_of("priority") != Some("explicit"));
        for source in sources.iter().filter(|source| source.text_of("priority") != Some("explicit")) {
            let Some(url) = source.get("url") else { continue };
            let flag = if is_primary(source) && !std::mem::replace(&mut has_default, true) {
                "--index-url"
            } else {
                "--extra-index-url"
            };
            self.line(&format!("{flag} {}", url.text().unwrap_or("")), Folders::TOP, Kind::Option, &url.at);
            self.all.takes_first_index = false;
        }
        let chosen = poetry.entries(&["group"]).filter(|group| choice.groups.contains(&normal_name(&group.key)));
        let of_groups = chosen.flat_map(|group| poetry.entries(&["group", &group.key, "dependencies"]));
        for entry in poetry.entries(&["dependencies"]).chain(of_groups) {
            for (constraint, wanted) in entry.node.items().iter().filter_map(|own| Some((own, own.text_of("source")?)))
            {
                let is_it =
                    |source: &&Node| source.text_of("name").is_some_and(|name| name.eq_ignore_ascii_case(wanted));
                let url = match sources.iter().find(is_it) {
                    Some(source) => source.text_of("url"),
                    None if wanted.eq_ignore_ascii_case("pypi") => None,
                    None => {
                        return Err(invalid(format!("`tool.poetry.source` has no source `{wanted}`"), &constraint.at));
                    }
                };
                let is_on = |extra: &str| choice.extras.contains(extra);
                let marker: Result<MarkerTree, _> =
                    marker_of(constraint).and_then(|own| toml_file::on_linux(own.as_deref(), &is_on));
                let marker = marker.map_err(|why| invalid(why, &constraint.at))?;
                url.into_iter().try_for_each(|url| self.bind(&normal_name(&entry.key), marker.clone(), url))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_mean_what_poetrys_manual_says() {
        for (own, standard) in [
            ("^1.2.3", ">=1.2.3,<2"),
            ("^0.2.3", ">=0.2.3,<0.3"),
            ("^0.0.3", ">=0.0.3,<0.0.4"),
            ("^0.0", ">=0.0,<0.1"),
            ("^0", ">=0,<1"),
            ("~1.2.3", ">=1.2.3,<1.3"),
            ("~1", ">=1,<2"),
            ("~=1.2", "~=1.2"),
            ("1.2.*", "==1.2.*"),
            ("1.2", "==1.2"),
            ("*", ""),
            (">= 1.2 < 2, != 1.5", ">=1.2,<2,!=1.5"),
            ("^1.4 || ^2.0", ">=1.4,<3"),
            ("1.0 || >=2", ">=1.0"),
        ] {
            assert_eq!(standard_range(own).unwrap(), standard, "{own}");
        }
        assert!(standard_range("^one").is_err());
        assert_eq!(
            python_marker("~3.9 || >=3.11.2").unwrap().unwrap(),
            "(python_version >= '3.9' and python_version < '3.10') or (python_full_version >= '3.11.2')"
        );
    }
}

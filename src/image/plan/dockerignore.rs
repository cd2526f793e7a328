//! The project's .dockerignore, read as Docker reads it.

use std::path::Path;
use std::sync::Arc;

use regex::Regex;

use crate::diagnostic::{Code, Diagnostic, SourceFile};
use crate::spec::Root;

const FILE_NAME: &str = ".dockerignore";

pub struct Ignore(Vec<Rule>);

struct Rule {
    pattern: Regex,
    /// It starts with `!`, and takes paths back in.
    is_exception: bool,
    /// What it says before its first wildcard.
    fixed: String,
}

impl Ignore {
    pub fn read(root: &Root) -> Result<Self, Diagnostic> {
        let path = root.0.join(FILE_NAME);
        if path.exists() { Self::parse(&SourceFile::read(&path, FILE_NAME)?) } else { Ok(Self(Vec::new())) }
    }

    fn parse(file: &Arc<SourceFile>) -> Result<Self, Diagnostic> {
        let mut rules = Vec::new();
        for (start, line) in file.lines().filter(|(_, line)| !line.starts_with('#') && !line.trim().is_empty()) {
            let (is_exception, text) =
                line.trim().strip_prefix('!').map_or((false, line.trim()), |rest| (true, rest.trim()));
            let text = crate::formats::archive::clean_path(text);
            let invalid = |_| {
                Diagnostic::error(Code::FileUnreadable, format!("`{}` is not a pattern", line.trim()))
                    .at(&file.at(start..start + line.len()))
            };
            let fixed = text.find(['*', '?', '[', '\\']).map_or(&*text, |end| &text[..end]).to_owned();
            rules.push(Rule { pattern: Regex::new(&regex(&text)).map_err(invalid)?, is_exception, fixed });
        }
        Ok(Self(rules))
    }

    /// The last rule that matches the path, or a folder above it, decides.
    pub fn excludes(&self, path: &Path) -> bool {
        let matches = |rule: &&Rule| {
            path.ancestors()
                .filter(|part| !part.as_os_str().is_empty())
                .any(|part| rule.pattern.is_match(&part.to_string_lossy()))
        };
        self.0.iter().rfind(matches).is_some_and(|rule| !rule.is_exception)
    }

    /// Whether a folder need not be entered.
    pub fn excludes_all_below(&self, path: &Path) -> bool {
        let folder = format!("{}/", path.to_string_lossy());
        self.excludes(path)
            && !self.0.iter().any(|rule| {
                rule.is_exception
                    && (rule.fixed.starts_with(&folder)
                        || (folder.starts_with(&rule.fixed) && rule.pattern.as_str() != regex(&rule.fixed)))
            })
    }
}

fn regex(pattern: &str) -> String {
    let (mut result, mut rest, mut in_class) = ("(?s)^".to_owned(), pattern.chars().peekable(), false);
    while let Some(c) = rest.next() {
        match c {
            '\\' => result += &regex::escape(&rest.next().unwrap_or(c).to_string()),
            ']' if in_class => {
                in_class = false;
                result.push(c);
            }
            '^' | '-' if in_class => result.push(c),
            '[' if !in_class => {
                in_class = true;
                result.push(c);
            }
            '*' if !in_class && rest.next_if_eq(&'*').is_some() => {
                rest.next_if_eq(&'/');
                result += if rest.peek().is_none() { ".*" } else { "(.*/)?" };
            }
            '*' if !in_class => result += "[^/]*",
            '?' if !in_class => result += "[^/]",
            _ => result += &regex::escape(&c.to_string()),
        }
    }
    result + "$"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_rule_that_matches_a_path_or_its_folder_decides() {
        let text = "# x\r\n**/.env\n /build/ \n*.md\n!README*.md\nREADME-secret.md\ntemp?\n*/log[0-9]\ndata\n!data/keep/**\n./a/../b\n";
        let ignore = Ignore::parse(&SourceFile::inline(FILE_NAME, text)).unwrap();
        for path in [".env", "a/b/.env", "build/x/y", "x.md", "README-secret.md", "tempa/x", "a/log1", "data/x", "b"] {
            assert!(ignore.excludes(Path::new(path)), "{path}");
        }
        for path in ["", "a.env", "a/build", "a/x.md", "README.md", "temp", "log1", "a/b/log1", "data/keep/x", "# x"] {
            assert!(!ignore.excludes(Path::new(path)), "{path}");
        }
        assert!(ignore.excludes_all_below(Path::new("build")) && !ignore.excludes_all_below(Path::new("data")));
    }
}

//! Which modules are sure to be imported with another. What stands under a condition or a `try` may be optional.

use std::collections::{HashSet, VecDeque};

use super::python::{Token, tokens};
use super::{Entry, Image};

/// The imports that run whenever the module does, and whose failure is its failure.
pub fn certain(source: &str) -> Vec<String> {
    let mut lines: Vec<(usize, Vec<Token>)> = Vec::new();
    for token in tokens(source) {
        match (token, lines.last_mut()) {
            (Token::Line(indentation), _) => lines.push((indentation, Vec::new())),
            // Of other statements only the start matters.
            (_, Some((_, line))) if line.len() < 6 || matches!(line[0], Token::Word("import" | "from")) => {
                line.push(token)
            }
            _ => {}
        }
    }
    let mut imports = Vec::new();
    block(&lines, 0, &mut imports);
    imports
}

type Line<'a> = (usize, Vec<Token<'a>>);

fn keyword<'a>(line: &Line<'a>) -> &'a str {
    if let Some(Token::Word(word)) = line.1.first() { word } else { "" }
}

/// Each statement of a block, with the lines below it.
fn statements<'l, 'a>(lines: &'l [Line<'a>]) -> Vec<(&'l Line<'a>, &'l [Line<'a>])> {
    let (mut all, mut rest) = (Vec::new(), lines);
    while let Some((first, after)) = rest.split_first() {
        let body;
        (body, rest) = after.split_at(after.iter().take_while(|line| line.0 > first.0).count());
        all.push((first, body));
    }
    all
}

fn block(lines: &[Line], depth: usize, imports: &mut Vec<String>) {
    let all = statements(lines);
    for (place, (head, body)) in all.iter().enumerate().filter(|_| depth < 8) {
        let clauses = || {
            all[place + 1..]
                .iter()
                .take_while(|(line, _)| matches!(keyword(line), "except" | "else" | "elif" | "finally"))
        };
        let names = |word| head.1.contains(&Token::Word(word));
        match keyword(head) {
            "import" | "from" => imports.extend(statement(&head.1)),
            // Any other context manager may swallow the error.
            "with" if names("catch_warnings") => block(body, depth + 1, imports),
            "try" => {
                let raises = |body: &[Line]| statements(body).iter().any(|(line, _)| keyword(line) == "raise");
                // A library that is missing raises a plain ImportError, which a handler for absent modules lets through.
                let is_for_absence = |line: &Line, body: &[Line]| {
                    let asks = |line: &Line| {
                        line.1
                            .iter()
                            .any(|token| matches!(token, Token::Text(text) if text.contains("No module named")))
                    };
                    line.1.get(1) == Some(&Token::Word("ModuleNotFoundError"))
                        || (body.iter().any(asks) && body.iter().any(|line| keyword(line) == "raise"))
                };
                if clauses()
                    .filter(|(line, _)| keyword(line) == "except")
                    .all(|(line, body)| raises(body) || is_for_absence(line, body))
                {
                    block(body, depth + 1, imports);
                    clauses()
                        .filter(|(line, _)| keyword(line) == "else")
                        .for_each(|(_, body)| block(body, depth + 1, imports));
                }
            }
            // SWIG writes this one.
            "if" if head.1.get(1) == Some(&Token::Word("__package__")) => block(body, depth + 1, imports),
            "if" if !names("not") && (names("TYPE_CHECKING") || names("__NUMPY_SETUP__")) => {
                clauses()
                    .take(1)
                    .filter(|(line, _)| keyword(line) == "else")
                    .for_each(|(_, body)| block(body, depth + 1, imports));
            }
            _ => {}
        }
    }
}

fn statement(tokens: &[Token]) -> Vec<String> {
    let tokens = &tokens[..tokens.iter().position(|token| *token == Token::Sign(';')).unwrap_or(tokens.len())];
    let dotted = |tokens: &[Token]| -> String {
        let own = tokens.iter().take_while(|token| **token != Token::Word("as"));
        own.filter_map(|token| {
            if let Token::Word(word) = token { Some(*word) } else { (*token == Token::Sign('.')).then_some(".") }
        })
        .collect()
    };
    let names = |tokens: &[Token]| {
        tokens.split(|token| *token == Token::Sign(',')).map(dotted).filter(|name| !name.is_empty()).collect::<Vec<_>>()
    };
    match tokens.iter().position(|token| *token == Token::Word("import")) {
        Some(0) => names(&tokens[1..]),
        Some(place) => {
            // Only a name that could be a module matters, and classes and constants are most of them.
            let own = names(&tokens[place + 1..]).into_iter().filter(|name| {
                name.len() < 3 || name.starts_with("Qt") || name.starts_with(|c: char| !c.is_uppercase()) || place == 2
            });
            vec![format!("{}:{}", dotted(&tokens[1..place]), own.collect::<Vec<_>>().join(","))]
        }
        None => Vec::new(),
    }
}

pub fn is_namespace(source: &str) -> bool {
    source.contains("extend_path")
        || source.contains("declare_namespace")
        || tokens(source).all(|token| matches!(token, Token::Line(_) | Token::Text(_)))
}

pub fn is_bare(source: &str) -> bool {
    let mut all = tokens(source).peekable();
    while let Some(token) = all.next() {
        let is_special =
            matches!(all.peek(), Some(Token::Word(name)) if name.starts_with("__") || *name == "annotations");
        if matches!(token, Token::Word("def" | "class" | "__import__"))
            || (token == Token::Word("import") && !is_special)
        {
            return false;
        }
    }
    true
}

/// What importing a module is sure to import, the nearest first.
#[derive(Default)]
pub struct Imported {
    /// The paths of the extension modules.
    pub extensions: Vec<String>,
    /// The names of the Python modules that may open a library.
    pub openers: Vec<String>,
}

/// Where a Python finds its modules.
pub struct Search<'a> {
    pub image: &'a Image<'a>,
    /// Without links.
    pub folders: Vec<String>,
    /// The endings of its extension modules.
    pub endings: Vec<String>,
}

impl Search<'_> {
    /// The file of a module, and whether it is a package.
    fn find(&self, module: &str) -> Option<(String, bool)> {
        let stem = module.replace('.', "/");
        let candidates = |folder: &String| {
            let endings = self.endings.iter().map(String::as_str).chain([".py"]);
            let packages = endings.clone().map(|ending| (format!("{folder}/{stem}/__init__{ending}"), true));
            packages
                .chain(endings.map(|ending| (format!("{folder}/{stem}{ending}"), false)))
                .find(|(path, _)| self.image.get(path).is_some())
        };
        self.folders.iter().find_map(candidates)
    }

    /// The path of a module that may open a library, whether it is a package, and its text.
    pub fn source(&self, module: &str) -> Option<(String, bool, &str)> {
        let (path, is_package) = self.find(module)?;
        let (_, Entry::File(file)) = self.image.get(&path)? else { return None };
        Some((path, is_package, file.text.as_deref()?))
    }

    pub fn imported(&self, module: &str) -> Imported {
        let (mut pending, mut seen, mut all) = (VecDeque::new(), HashSet::new(), Imported::default());
        let mut enter = |name: &str, pending: &mut VecDeque<String>| {
            let parents = name.match_indices('.').map(|(end, _)| &name[..end]).chain([name]);
            pending.extend(parents.filter(|own| seen.insert((*own).to_owned())).map(str::to_owned));
        };
        enter(module, &mut pending);
        while let Some(name) = pending.pop_front() {
            let Some((path, is_package)) = self.find(&name) else { continue };
            let Some((_, Entry::File(file))) = self.image.get(&path) else { continue };
            if !path.ends_with(".py") {
                all.extensions.push(path);
                continue;
            }
            all.openers.extend(file.text.iter().map(|_| name.clone()));
            // A package may be only the loader of an extension of its own name, as cv2 is.
            let own = format!("{name}.{name}");
            if is_package
                && !name.contains('.')
                && file.imports.iter().any(|import| import == "importlib")
                && self.find(&own).is_some_and(|(path, _)| !path.ends_with(".py"))
            {
                enter(&own, &mut pending);
            }
            for import in &file.imports {
                let (from, names) = import.split_once(':').unwrap_or((import, ""));
                let dots = from.len() - from.trim_start_matches('.').len();
                let above = (dots > 0).then(|| name.rsplitn(dots + usize::from(!is_package), '.').last()).flatten();
                let from = crate::model::wording::join(
                    above.into_iter().chain([&from[dots..]]).filter(|part| !part.is_empty()),
                    ".",
                );
                enter(&from, &mut pending);
                names
                    .split(',')
                    .filter(|name| !name.is_empty())
                    .for_each(|name| enter(&format!("{from}.{name}"), &mut pending));
            }
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_cannot_be_optional_is_certain() {
        let source = r#""""import no"""
import a.b as c, d; x = 1
from ..e import (f,
    Class, g as h)
try:
    import optional
except ImportError:
    if strict:
        raise
try:
    from . import _core
except ImportError as error:
    raise ImportError("broken") from error
try:
    import present
except ModuleNotFoundError:
    pass
if TYPE_CHECKING:
    import typed
else:
    import real
if os.name == "nt":
    import windows
with contextlib.suppress(ImportError):
    import quiet
def late():
    import lazy
"#;
        assert_eq!(certain(source), ["a.b", "d", "..e:f,g", ".:_core", "present", "real"]);
    }
}

//! The arguments of a setup.py's `setup(...)` that are written out as plain values.

use std::collections::BTreeMap;

use crate::formats::contents::python::{Token, tokens};

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Absent,
    Text(String),
    List(Vec<String>),
    Map(Vec<(String, Vec<String>)>),
    /// Only running the file tells.
    Computed,
}

type Constants<'a> = BTreeMap<&'a str, Argument>;

pub struct Script<'a> {
    /// Each with its indentation.
    statements: Vec<(usize, Vec<Token<'a>>)>,
    /// The place of the one statement that calls `setup`, and the offset of the call's bracket there.
    call: Option<(usize, usize)>,
}

impl<'a> Script<'a> {
    pub fn read(source: &'a str) -> Self {
        let mut statements: Vec<(usize, Vec<Token>)> = Vec::new();
        for token in tokens(source) {
            match (token, statements.last_mut()) {
                (Token::Line(indentation), _) => statements.push((indentation, Vec::new())),
                (token, Some((_, own))) => own.push(token),
                (_, None) => {}
            }
        }
        let mut calls = statements.iter().enumerate().flat_map(|(place, (_, own))| {
            let is_call = move |start: &usize| {
                own[*start..].starts_with(&[Token::Word("setup"), Token::Sign('(')])
                    && !own[..*start].ends_with(&[Token::Word("def")])
            };
            (0..own.len()).filter(is_call).map(move |start| (place, start + 1))
        });
        let call = calls.next().filter(|_| calls.next().is_none());
        Self { call, statements }
    }

    fn tokens(&self) -> impl Iterator<Item = &Token<'a>> {
        self.statements.iter().flat_map(|(_, own)| own)
    }

    pub fn has_word(&self, word: &str) -> bool {
        self.tokens().any(|token| matches!(token, Token::Word(own) | Token::Text(own) if *own == word))
    }

    pub fn texts(&self) -> impl Iterator<Item = &'a str> {
        self.tokens().filter_map(|token| if let Token::Text(text) = token { Some(*text) } else { None })
    }

    /// The strings that it gives a value in some map, and that could name an extra.
    pub fn keys(&self) -> Vec<String> {
        let key = |three: &[Token]| match three {
            [Token::Text(key), Token::Sign(':'), _] | [Token::Text(key), Token::Sign(']'), Token::Sign('=')] => {
                key.starts_with(char::is_alphanumeric).then(|| (*key).to_owned())
            }
            _ => None,
        };
        self.statements.iter().flat_map(|(_, own)| own.windows(3).filter_map(key)).collect()
    }

    /// The minor of the last Python that runs it, where it shows one. 3.12 has no `imp`, and from 3.13 on, what `exec`
    /// sets in a function is not in its `locals()`.
    pub fn last_python(&self) -> Option<u32> {
        let read_back = [Token::Word("locals"), Token::Sign('('), Token::Sign(')'), Token::Sign('[')];
        let reads_locals = self
            .statements
            .iter()
            .any(|(indentation, own)| *indentation > 0 && own.windows(4).any(|four| four == read_back));
        let of_imp = self.imports().iter().any(|module| module == "imp").then_some(11);
        of_imp.or((reads_locals && self.has_word("exec")).then_some(12))
    }

    /// The top-level modules that it imports outside any block.
    pub fn imports(&self) -> Vec<String> {
        let module = |(indentation, own): &(usize, Vec<Token>)| match &own[..] {
            [Token::Word("import" | "from"), Token::Word(module), ..] if *indentation == 0 => {
                Some((*module).to_owned())
            }
            _ => None,
        };
        self.statements.iter().filter_map(module).collect()
    }

    /// Whether the call lists extensions under `key`, and nothing in the file could catch their failure or skip them.
    pub fn always_builds(&self, key: &str) -> bool {
        let is_listed = self.written(key).is_ok_and(|own| {
            let own = own.unwrap_or(&[]);
            let is_constant = |name: &str| {
                let mut uses = self.statements.iter().filter(|(_, own)| own.contains(&Token::Word(name)));
                let first = uses.next().filter(|(indentation, _)| *indentation == 0).map_or(&[][..], |(_, own)| own);
                matches!(first, [Token::Word(_), Token::Sign('='), rest @ ..] if is_full_list(rest))
                    && uses.count() == 1
            };
            is_full_list(own) || matches!(own, [Token::Word(name)] if is_constant(name))
        });
        is_listed && !["optional", "cmdclass", "except"].iter().any(|word| self.has_word(word))
    }

    /// The tokens of an argument, or `None` if the call has no such one.
    fn written(&self, key: &str) -> Result<Option<&[Token<'a>]>, Argument> {
        let (statement, start) = self.call.ok_or(Argument::Computed)?;
        let arguments = items(&self.statements[statement].1[start..]);
        match arguments
            .iter()
            .find_map(|own| own.strip_prefix(&[Token::Word(key), Token::Sign('=')]).map(|_| &own[2..]))
        {
            None if arguments.iter().any(|own| own.first() == Some(&Token::Sign('*'))) => Err(Argument::Computed),
            own => Ok(own),
        }
    }

    fn evaluated(&self, key: &str, constants: &Constants) -> Argument {
        match self.written(key) {
            Ok(Some(own)) => value(own, constants).unwrap_or(Argument::Computed),
            Ok(None) => Argument::Absent,
            Err(unknown) => unknown,
        }
    }

    /// Only what stands in the call itself.
    pub fn argument(&self, key: &str) -> Argument {
        let is_literal = |own: &[Token]| !own.iter().any(|token| matches!(token, Token::Word(_) | Token::Sign('+')));
        match self.written(key) {
            Ok(Some(own)) if !is_literal(own) => Argument::Computed,
            _ => self.evaluated(key, &Constants::new()),
        }
    }

    /// Also what names stand for that are given plain values outside any block, and that nothing else could change.
    pub fn with_constants(&self, key: &str) -> Argument {
        let (mut constants, mut changeable) = (Constants::new(), Vec::new());
        for (place, (indentation, own)) in self.statements.iter().enumerate() {
            if self.call.is_some_and(|(call, _)| call == place)
                || (*indentation == 0 && assign(own, &mut constants).is_some())
            {
                continue;
            }
            for (start, token) in own.iter().enumerate() {
                let Token::Word(name) = token else { continue };
                // A string cannot change unless its name is given another value.
                let is_assigned =
                    matches!(own[start + 1..], [Token::Sign('='), ..] | [Token::Sign('+'), Token::Sign('='), ..]);
                if is_assigned || !matches!(constants.get(name), Some(Argument::Text(_))) {
                    constants.remove(name);
                    changeable.push(*name);
                }
            }
        }
        // A function may change a name that is given its value further down.
        constants.retain(|name, own| matches!(own, Argument::Text(_)) || !changeable.contains(name));
        self.evaluated(key, &constants)
    }
}

/// A list or a call with something in it, and no condition.
fn is_full_list(tokens: &[Token]) -> bool {
    matches!(tokens, [Token::Sign('['), _, .., Token::Sign(']')] | [Token::Word("cythonize"), ..])
        && !tokens.contains(&Token::Word("if"))
}

/// `None` unless the statement gives a name, or a key of a map, a plain value.
fn assign<'a>(statement: &[Token<'a>], constants: &mut Constants<'a>) -> Option<()> {
    match statement {
        // A second name for a list could change the list.
        [Token::Word(_), Token::Sign('='), Token::Word(_)] => None,
        [Token::Word(name), Token::Sign('='), rest @ ..] => {
            constants.insert(name, value(rest, constants)?);
            Some(())
        }
        [Token::Word(name), Token::Sign('['), Token::Text(key), Token::Sign(']'), Token::Sign('='), rest @ ..] => {
            let Argument::List(lines) = value(rest, constants)? else { return None };
            let Argument::Map(entries) = constants.get_mut(name)? else { return None };
            entries.retain(|(own, _)| own != key);
            entries.push(((*key).to_owned(), lines));
            Some(())
        }
        _ => None,
    }
}

/// The parts of `tokens` between those `separator`s that no bracket encloses.
fn split<'t, 'a>(tokens: &'t [Token<'a>], separator: char) -> Vec<&'t [Token<'a>]> {
    let mut depth = 0;
    let is_separator = |token: &Token| {
        depth += i32::from(matches!(token, Token::Sign('(' | '[' | '{')))
            - i32::from(matches!(token, Token::Sign(')' | ']' | '}')));
        depth == 0 && *token == Token::Sign(separator)
    };
    tokens.split(is_separator).filter(|part| !part.is_empty()).collect()
}

/// The offset of the bracket that closes the one which `tokens` start with.
fn partner(tokens: &[Token]) -> Option<usize> {
    let mut depth = 0;
    tokens.iter().position(|token| {
        depth += i32::from(matches!(token, Token::Sign('(' | '[' | '{')))
            - i32::from(matches!(token, Token::Sign(')' | ']' | '}')));
        depth <= 0
    })
}

/// The items between the bracket that `tokens` start with and its partner.
fn items<'t, 'a>(tokens: &'t [Token<'a>]) -> Vec<&'t [Token<'a>]> {
    partner(tokens).and_then(|end| tokens.get(1..end)).map_or(Vec::new(), |inner| split(inner, ','))
}

fn text(tokens: &[Token]) -> Option<String> {
    tokens
        .iter()
        .map(|token| if let Token::Text(text) = token { Some(*text).filter(|text| !text.contains('\\')) } else { None })
        .collect()
}

/// The lists that `+` joins.
fn list(tokens: &[Token], constants: &Constants) -> Option<Vec<String>> {
    // Enough for any real file, and a bound on one that doubles a list in each line.
    const MOST_ENTRIES: usize = 10_000;
    let term = |term: &[Token]| match term {
        [Token::Sign('[' | '('), ..] if partner(term) == Some(term.len() - 1) => {
            items(term).into_iter().map(text).collect()
        }
        [Token::Word(name)] if let Argument::List(lines) = constants.get(name)? => Some(lines.clone()),
        [Token::Word(name), Token::Sign('['), Token::Text(key), Token::Sign(']')]
            if let Argument::Map(entries) = constants.get(name)? =>
        {
            Some(entries.iter().find(|(own, _)| own == key)?.1.clone())
        }
        _ => None,
    };
    let mut all = Vec::new();
    for own in split(tokens, '+') {
        all.extend(term(own).filter(|_| all.len() < MOST_ENTRIES)?);
    }
    Some(all)
}

fn value(tokens: &[Token], constants: &Constants) -> Option<Argument> {
    let pair = |item: &[Token]| match item {
        [Token::Text(key), Token::Sign(':'), rest @ ..] => Some(((*key).to_owned(), list(rest, constants)?)),
        _ => None,
    };
    match tokens {
        [Token::Word(name)] => constants.get(name).cloned(),
        [Token::Sign('{'), ..] if partner(tokens) == Some(tokens.len() - 1) => {
            items(tokens).into_iter().map(pair).collect::<Option<_>>().map(Argument::Map)
        }
        [Token::Text(_), ..] => text(tokens).map(Argument::Text),
        _ => list(tokens, constants).map(Argument::List),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn argument(source: &str, key: &str) -> Argument {
        Script::read(source).argument(key)
    }

    #[test]
    fn only_plain_values_count() {
        let source = "# setup(name='no')\nsetuptools.setup(name='a' \"b\", version=read('v'),\n install_requires=['x', # why\n 'y>=1',], extras_require={'gpu': ['z']}, tests_require=['t'] + more)";
        assert_eq!(argument(source, "name"), Argument::Text("ab".into()));
        assert_eq!(argument(source, "install_requires"), Argument::List(vec!["x".into(), "y>=1".into()]));
        assert_eq!(argument(source, "extras_require"), Argument::Map(vec![("gpu".into(), vec!["z".into()])]));
        assert_eq!(argument(source, "setup_requires"), Argument::Absent);
        assert_eq!(
            [argument(source, "version"), argument(source, "tests_require")],
            [Argument::Computed, Argument::Computed]
        );
        for source in
            ["setup(**keys)", "setup(install_requires=[f'x=={v}'])", "setup(install_requires=[x for x in y])", "setup("]
        {
            assert_ne!(argument(source, "install_requires"), Argument::List(Vec::new()));
            assert!(source == "setup(" || argument(source, "install_requires") == Argument::Computed, "{source}");
        }
    }

    #[test]
    fn a_name_counts_only_while_nothing_could_change_it() {
        let of = |before: &str| Script::read(&format!("{before}\nsetup(needs=all)")).with_constants("needs");
        let both = Argument::List(vec!["a".into(), "b".into()]);
        assert_eq!(of("one = ['a']\nall = one + ['b']"), both);
        assert_eq!(of("of = {}\nof['x'] = ['a']\nof['y'] = of['x'] + ['b']\nall = of['y']"), both);
        for before in [
            "all = ['a']\nall.append('b')",
            "all = ['a']\nif x:\n    all += ['b']",
            "all = ['a']\nif x:\n    all = ['b']",
            "def add():\n    all.append('b')\nall = ['a']\nadd()",
            "all = ['a']\nother = all\nother.append('b')",
            "one = ['a']\none.append('b')\nall = one + []",
            "all = ['a'] if x else ['b']",
        ] {
            assert_eq!(of(before), Argument::Computed, "{before}");
        }
    }

    #[test]
    fn an_extension_is_certain_only_where_nothing_could_skip_it() {
        let builds = |source: &str| Script::read(source).always_builds("ext_modules");
        assert!(builds("setup(ext_modules=[Extension('a', ['a.c'])])"));
        assert!(builds("own = [Extension('a', ['a.c'])]\nsetup(ext_modules=own)"));
        assert!(!builds("setup(ext_modules=[Extension('a', ['a.c'], optional=True)])"));
        assert!(!builds("own = [Extension('a', ['a.c'])]\nif x:\n    own = []\nsetup(ext_modules=own)"));
        assert!(!builds("setup(ext_modules=[])") && !builds("setup(ext_modules=[e], cmdclass=lenient)"));
    }
}

//! The arguments of a setup.py's `setup(...)` that are written out as plain values.

#[derive(Debug, PartialEq)]
pub enum Argument {
    Absent,
    Text(String),
    List(Vec<String>),
    Map(Vec<(String, Vec<String>)>),
    /// Only running the file tells.
    Computed,
}

use crate::formats::contents::python::{Token, tokens};

pub fn argument(source: &str, key: &str) -> Argument {
    let tokens: Vec<Token> = tokens(source).filter(|token| !matches!(token, Token::Line(_))).collect();
    let is_call = |place: &usize| {
        tokens[*place..].starts_with(&[Token::Word("setup"), Token::Sign('(')])
            && (*place == 0 || tokens[place - 1] != Token::Word("def"))
    };
    let [call] = (0..tokens.len()).filter(is_call).collect::<Vec<_>>()[..] else { return Argument::Computed };
    let arguments = items(&tokens[call + 1..]);
    match arguments.iter().find_map(|own| own.strip_prefix(&[Token::Word(key), Token::Sign('=')])) {
        Some(own) => value(own).unwrap_or(Argument::Computed),
        None if arguments.iter().any(|own| own.first() == Some(&Token::Sign('*'))) => Argument::Computed,
        None => Argument::Absent,
    }
}

/// The items between the bracket that `tokens` start with and its partner.
fn items<'t, 'a>(tokens: &'t [Token<'a>]) -> Vec<&'t [Token<'a>]> {
    let (mut all, mut depth, mut start) = (Vec::new(), 0, 1);
    for (place, token) in tokens.iter().enumerate() {
        depth += i32::from(matches!(token, Token::Sign('(' | '[' | '{')))
            - i32::from(matches!(token, Token::Sign(')' | ']' | '}')));
        if depth == 0 || (depth == 1 && *token == Token::Sign(',')) {
            all.extend(tokens.get(start..place).filter(|item| !item.is_empty()));
            start = place + 1;
        }
        if depth == 0 {
            break;
        }
    }
    all
}

fn text(tokens: &[Token]) -> Option<String> {
    tokens
        .iter()
        .map(|token| if let Token::Text(text) = token { Some(*text).filter(|text| !text.contains('\\')) } else { None })
        .collect()
}

fn list(tokens: &[Token]) -> Option<Vec<String>> {
    let is_one = tokens.iter().filter(|token| matches!(token, Token::Sign('[' | '(' | ']' | ')'))).count() == 2;
    let is_whole = matches!(tokens, [Token::Sign('[' | '('), .., Token::Sign(']' | ')')]) && is_one;
    is_whole.then(|| items(tokens).into_iter().map(text).collect())?
}

fn value(tokens: &[Token]) -> Option<Argument> {
    let pair = |item: &[Token]| match item {
        [Token::Text(key), Token::Sign(':'), rest @ ..] => Some(((*key).to_owned(), list(rest)?)),
        _ => None,
    };
    match tokens {
        [Token::Sign('{'), inner @ .., Token::Sign('}')] if !inner.contains(&Token::Sign('}')) => {
            items(tokens).into_iter().map(pair).collect::<Option<_>>().map(Argument::Map)
        }
        [Token::Sign(_), ..] => list(tokens).map(Argument::List),
        _ => text(tokens).map(Argument::Text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
}

//! Python's statements, as far as following a module's import needs them.

use std::rc::Rc;

use super::super::python::{Token, tokens};
use super::expression::{Expression, Reader};

/// How deep blocks may stand in each other.
const DEPTH: usize = 40;

pub type Block = Vec<Statement>;

pub enum Statement {
    Expression(Expression),
    Assign(Vec<Expression>, Expression),
    /// Each module with the name that `as` gives it.
    Import(Vec<(String, Option<String>)>),
    /// A module with its leading dots, and each name with the one that it gets.
    From(String, Vec<(String, String)>),
    If(Expression, Block, Block),
    /// A `while` is a loop over what is not known.
    Loop {
        target: Expression,
        items: Expression,
        body: Block,
        otherwise: Block,
    },
    Try {
        body: Block,
        handlers: Vec<Handler>,
        otherwise: Block,
        finally: Block,
    },
    With {
        manager: Expression,
        names: Vec<String>,
        body: Block,
    },
    Define(String, Rc<Function>),
    Return(Expression),
    /// `None` raises again what is being handled.
    Raise(Option<Expression>),
    Break,
    Continue,
    Global(Vec<String>),
    /// It does nothing that is followed, and may give these names new values.
    Other(Vec<String>),
    /// It could do anything.
    Unreadable,
}

pub struct Handler {
    pub classes: Option<Expression>,
    pub name: Option<String>,
    pub body: Block,
}

pub struct Function {
    /// A name that starts with `*` takes the remaining arguments.
    pub parameters: Vec<(String, Option<Expression>)>,
    pub body: Block,
    pub is_generator: bool,
}

struct Line<'a> {
    indentation: usize,
    tokens: Vec<Token<'a>>,
}

/// A line with those that are indented below it.
#[derive(Clone, Copy)]
struct Clause<'l, 'a> {
    head: &'l [Token<'a>],
    below: &'l [Line<'a>],
    depth: usize,
}

pub fn parse(source: &str) -> Block {
    let mut lines: Vec<Line> = Vec::new();
    for token in tokens(source) {
        match (token, lines.last_mut()) {
            (Token::Line(indentation), _) => lines.push(Line { indentation, tokens: Vec::new() }),
            (_, Some(line)) => line.tokens.push(token),
            (_, None) => {}
        }
    }
    block(&lines, 0)
}

/// The parts of `tokens` between the separators that stand outside all brackets.
fn split<'t, 'a>(tokens: &'t [Token<'a>], is_separator: impl Fn(usize) -> bool) -> Vec<&'t [Token<'a>]> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    for (place, token) in tokens.iter().enumerate() {
        match token {
            Token::Sign('(' | '[' | '{') => depth += 1,
            Token::Sign(')' | ']' | '}') => depth = depth.saturating_sub(1),
            _ if depth == 0 && is_separator(place) => {
                parts.push(&tokens[start..place]);
                start = place + 1;
            }
            _ => {}
        }
    }
    parts.push(&tokens[start..]);
    parts
}

fn split_at<'t, 'a>(tokens: &'t [Token<'a>], separator: Token) -> Vec<&'t [Token<'a>]> {
    split(tokens, |place| tokens[place] == separator)
}

fn words(tokens: &[Token]) -> Vec<String> {
    tokens
        .iter()
        .filter_map(|token| if let Token::Word(word) = token { Some((*word).to_owned()) } else { None })
        .collect()
}

fn dotted(tokens: &[Token]) -> String {
    let text = |token: &Token<'_>| match token {
        Token::Word(word) => (*word).to_owned(),
        Token::Sign(sign @ ('.' | '*')) => sign.to_string(),
        _ => String::new(),
    };
    tokens.iter().map(text).collect()
}

/// What stands before `as`, and the name after it.
fn with_alias<'t, 'a>(tokens: &'t [Token<'a>]) -> (&'t [Token<'a>], Option<String>) {
    let parts = split_at(tokens, Token::Word("as"));
    (parts[0], parts.get(1).map(|alias| dotted(alias)))
}

impl<'l, 'a> Clause<'l, 'a> {
    fn keyword(&self) -> &'a str {
        if let Some(Token::Word(word)) = self.head.first() { word } else { "" }
    }

    /// What stands between the keyword and the colon.
    fn header(&self) -> &'l [Token<'a>] {
        split_at(self.head, Token::Sign(':'))[0].get(1..).unwrap_or(&[])
    }

    fn body(&self) -> Block {
        match self.head.get(self.header().len() + 2..) {
            Some(inline @ [_, ..]) => simple_statements(inline),
            _ => block(self.below, self.depth + 1),
        }
    }
}

fn block(lines: &[Line], depth: usize) -> Block {
    if depth > DEPTH {
        return vec![Statement::Unreadable];
    }
    let (mut clauses, mut rest) = (Vec::new(), lines);
    while let Some((first, after)) = rest.split_first() {
        let below;
        (below, rest) = after.split_at(after.iter().take_while(|line| line.indentation > first.indentation).count());
        clauses.push(Clause { head: &first.tokens, below, depth });
    }
    let groups = clauses.chunk_by(|_, next| matches!(next.keyword(), "elif" | "else" | "except" | "finally"));
    let (mut all, mut is_decorated) = (Block::new(), false);
    for group in groups {
        let is_decorator = group[0].head.first() == Some(&Token::Sign('@'));
        all.extend((!is_decorator).then(|| statements(group, is_decorated)).into_iter().flatten());
        is_decorated = is_decorator;
    }
    all
}

fn statements(group: &[Clause], is_decorated: bool) -> Block {
    let first = &group[0];
    let body_of =
        |keyword: &str| group.iter().find(|clause| clause.keyword() == keyword).map_or(Block::new(), Clause::body);
    let defined = || Statement::Other(words(first.head).into_iter().take(3).collect());
    vec![match first.keyword() {
        "if" if group.len() <= DEPTH => {
            let branches = group.iter().rev().filter(|clause| clause.keyword() != "else");
            return branches.fold(body_of("else"), |otherwise, clause| {
                vec![Statement::If(Reader::all(clause.header()), clause.body(), otherwise)]
            });
        }
        "for" | "while" => {
            let parts = split_at(first.header(), Token::Word("in"));
            let (target, items) = match parts[..] {
                [target, items] if first.keyword() == "for" => (Reader::all(target), Reader::all(items)),
                _ => (Expression::Other(words(first.header())), Expression::Other(Vec::new())),
            };
            Statement::Loop { target, items, body: first.body(), otherwise: body_of("else") }
        }
        "try" => {
            let handler = |clause: &Clause| {
                let (classes, name) = with_alias(clause.header());
                Handler { classes: (!classes.is_empty()).then(|| Reader::all(classes)), name, body: clause.body() }
            };
            let handlers = group.iter().filter(|clause| clause.keyword() == "except").map(handler).collect();
            Statement::Try { body: first.body(), handlers, otherwise: body_of("else"), finally: body_of("finally") }
        }
        "with" => {
            let parts = split_at(first.header(), Token::Word("as"));
            let names = parts[1..].iter().flat_map(|part| words(part)).collect();
            Statement::With { manager: Reader::all(parts[0]), names, body: first.body() }
        }
        "def" if !is_decorated => function(first).unwrap_or_else(defined),
        "def" | "class" | "async" => defined(),
        _ if first.below.is_empty() && group.len() == 1 => return simple_statements(first.head),
        _ => Statement::Unreadable,
    }]
}

fn function(clause: &Clause) -> Option<Statement> {
    let [Token::Word(name), Token::Sign('('), rest @ ..] = clause.header() else { return None };
    let mut depth = 1;
    let end = rest.iter().position(|token| {
        depth += i32::from(matches!(token, Token::Sign('('))) - i32::from(matches!(token, Token::Sign(')')));
        depth == 0
    })?;
    let parameter = |tokens: &[Token]| {
        let parts = split_at(tokens, Token::Sign('='));
        (dotted(split_at(parts[0], Token::Sign(':'))[0]), parts.get(1).map(|default| Reader::all(default)))
    };
    let mut parameters: Vec<_> = split_at(&rest[..end], Token::Sign(',')).into_iter().map(parameter).collect();
    parameters.retain(|(name, _)| !name.is_empty());
    let is_generator = clause.below.iter().flat_map(|line| &line.tokens).any(|token| *token == Token::Word("yield"));
    Some(Statement::Define((*name).to_owned(), Rc::new(Function { parameters, body: clause.body(), is_generator })))
}

fn simple_statements(tokens: &[Token]) -> Block {
    split_at(tokens, Token::Sign(';')).into_iter().filter(|one| !one.is_empty()).map(simple).collect()
}

fn simple(tokens: &[Token]) -> Statement {
    let (keyword, rest) = if let [Token::Word(word), rest @ ..] = tokens { (*word, rest) } else { ("", tokens) };
    let imported = |tokens: &[Token]| -> Vec<(String, Option<String>)> {
        let inner = if let [Token::Sign('('), inner @ .., _] = tokens { inner } else { tokens };
        let named = split_at(inner, Token::Sign(',')).into_iter().filter(|one| !one.is_empty()).map(with_alias);
        named.map(|(name, alias)| (dotted(name), alias)).collect()
    };
    match keyword {
        "import" => Statement::Import(imported(rest)),
        "from" => match split_at(rest, Token::Word("import"))[..] {
            [module, names] => {
                let names = imported(names).into_iter().map(|(name, alias)| (name.clone(), alias.unwrap_or(name)));
                Statement::From(dotted(module), names.collect())
            }
            _ => Statement::Unreadable,
        },
        "return" if rest.is_empty() => Statement::Return(Expression::Name("None".to_owned())),
        "return" => Statement::Return(Reader::all(rest)),
        "raise" => Statement::Raise((!rest.is_empty()).then(|| Reader::all(split_at(rest, Token::Word("from"))[0]))),
        "break" => Statement::Break,
        "continue" => Statement::Continue,
        "global" => Statement::Global(words(rest)),
        "nonlocal" => Statement::Unreadable,
        "del" => Statement::Other(words(rest)),
        "pass" | "assert" => Statement::Other(Vec::new()),
        _ => assignment(tokens),
    }
}

fn assignment(tokens: &[Token]) -> Statement {
    let lambda = tokens.iter().position(|token| *token == Token::Word("lambda")).unwrap_or(tokens.len());
    let is_assigning = |place: usize| {
        let is_compared = place > 0 && matches!(tokens[place - 1], Token::Sign('=' | '!' | '<' | '>'));
        place < lambda
            && tokens[place] == Token::Sign('=')
            && !is_compared
            && tokens.get(place + 1) != Some(&Token::Sign('='))
    };
    let parts = split(tokens, is_assigning);
    match parts[..] {
        [only] if split_at(only, Token::Sign(':')).len() > 1 => Statement::Other(Vec::new()),
        [only] => Statement::Expression(Reader::all(only)),
        [[target @ .., Token::Sign(sign @ ('+' | '-' | '*' | '/' | '%' | '|' | '&' | '^' | '@'))], value] => {
            let sum = Expression::Binary(Box::new(Reader::all(target)), *sign, Box::new(Reader::all(value)));
            Statement::Assign(vec![Reader::all(target)], sum)
        }
        [ref targets @ .., value] => {
            let targets = targets.iter().map(|target| Reader::all(split_at(target, Token::Sign(':'))[0]));
            Statement::Assign(targets.collect(), Reader::all(value))
        }
        [] => Statement::Unreadable,
    }
}

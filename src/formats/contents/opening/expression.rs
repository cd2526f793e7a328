//! Python's expressions, as far as the name of a library is put together with them.

use super::super::python::Token;

/// How deep expressions may stand in each other, and how many operators may follow each other.
const DEPTH: usize = 60;

pub enum Expression {
    Name(String),
    Text(String),
    /// The text of an f-string.
    Format(String),
    Number(i64),
    /// A list, a tuple, or the arguments of a call.
    List(Vec<Expression>),
    Attribute(Box<Expression>, String),
    Call(Box<Expression>, Vec<Expression>),
    Index(Box<Expression>, Box<Expression>),
    /// `[START:]`
    From(Box<Expression>, Box<Expression>),
    Not(Box<Expression>),
    /// With `true` for `or`.
    Logical(Box<Expression>, bool, Box<Expression>),
    Compare(Box<Expression>, Comparison, Box<Expression>),
    Binary(Box<Expression>, char, Box<Expression>),
    Choice {
        test: Box<Expression>,
        then: Box<Expression>,
        otherwise: Box<Expression>,
    },
    Comprehension {
        item: Box<Expression>,
        name: String,
        items: Box<Expression>,
        test: Option<Box<Expression>>,
    },
    Starred(Box<Expression>),
    Keyword(String, Box<Expression>),
    Yield(Box<Expression>),
    /// Its value is not known, and it may change what these names hold.
    Other(Vec<String>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    Equal,
    In,
    Order,
}

/// Each method gives `None` for what it cannot read.
pub struct Reader<'t, 'a> {
    rest: &'t [Token<'a>],
    depth: usize,
}

impl Reader<'_, '_> {
    pub fn all(tokens: &[Token]) -> Expression {
        let mut reader = Reader { rest: tokens, depth: 0 };
        reader.sequence(false).filter(|_| reader.rest.is_empty()).unwrap_or_else(|| {
            let names = tokens
                .iter()
                .filter_map(|token| if let Token::Word(word) = token { Some((*word).to_owned()) } else { None });
            Expression::Other(names.collect())
        })
    }

    fn take(&mut self, wanted: &[Token]) -> bool {
        let is_there = self.rest.starts_with(wanted);
        self.rest = &self.rest[if is_there { wanted.len() } else { 0 }..];
        is_there
    }

    fn sign(&mut self, sign: char) -> bool {
        self.take(&[Token::Sign(sign)])
    }

    fn word(&mut self, word: &str) -> bool {
        self.take(&[Token::Word(word)])
    }

    /// Counts one more level of the tree.
    fn descend(&mut self) -> Option<()> {
        self.depth += 1;
        (self.depth < DEPTH).then_some(())
    }

    /// Items with commas between them, up to a closing bracket. One item with no comma is a list only `in_brackets`.
    fn sequence(&mut self, in_brackets: bool) -> Option<Expression> {
        let (mut items, mut is_list) = (Vec::new(), in_brackets);
        while !matches!(self.rest, [] | [Token::Sign(')' | ']' | '}'), ..]) {
            let item = self.item()?;
            if self.word("for") {
                return self.comprehension(item);
            }
            items.push(item);
            if !self.sign(',') {
                break;
            }
            is_list = true;
        }
        if is_list || items.len() != 1 { Some(Expression::List(items)) } else { items.pop() }
    }

    fn comprehension(&mut self, item: Expression) -> Option<Expression> {
        let [Token::Word(name), Token::Word("in"), rest @ ..] = self.rest else { return None };
        self.rest = rest;
        let items = Box::new(self.logical(true)?);
        let test = if self.word("if") { Some(Box::new(self.logical(true)?)) } else { None };
        Some(Expression::Comprehension { item: Box::new(item), name: (*name).to_owned(), items, test })
    }

    fn item(&mut self) -> Option<Expression> {
        let depth = self.depth;
        self.descend()?;
        let start = self.rest;
        let item = match start {
            [Token::Word(name), Token::Sign('='), rest @ ..] if rest.first() != Some(&Token::Sign('=')) => {
                self.rest = rest;
                Expression::Keyword((*name).to_owned(), Box::new(self.item()?))
            }
            _ if self.sign('*') => Expression::Starred(Box::new(self.item()?)),
            _ if self.take(&[Token::Word("yield"), Token::Word("from")]) => {
                Expression::Yield(Box::new(Expression::Starred(Box::new(self.item()?))))
            }
            _ if self.word("yield") => Expression::Yield(Box::new(self.item()?)),
            _ => match self.logical(true)? {
                then if self.word("if") => {
                    let test = Box::new(self.logical(true)?);
                    self.word("else").then_some(())?;
                    Expression::Choice { test, then: Box::new(then), otherwise: Box::new(self.item()?) }
                }
                plain => plain,
            },
        };
        self.depth = depth;
        Some(item)
    }

    fn logical(&mut self, is_or: bool) -> Option<Expression> {
        let operand = |reader: &mut Self| if is_or { reader.logical(false) } else { reader.comparison() };
        let mut left = operand(self)?;
        while self.word(if is_or { "or" } else { "and" }) {
            self.descend()?;
            left = Expression::Logical(Box::new(left), is_or, Box::new(operand(self)?));
        }
        Some(left)
    }

    fn comparison(&mut self) -> Option<Expression> {
        use Token::{Sign, Word};
        const OPERATORS: [(&[Token], Comparison, bool); 10] = [
            (&[Sign('='), Sign('=')], Comparison::Equal, false),
            (&[Sign('!'), Sign('=')], Comparison::Equal, true),
            (&[Word("is"), Word("not")], Comparison::Equal, true),
            (&[Word("is")], Comparison::Equal, false),
            (&[Word("not"), Word("in")], Comparison::In, true),
            (&[Word("in")], Comparison::In, false),
            (&[Sign('<'), Sign('=')], Comparison::Order, false),
            (&[Sign('>'), Sign('=')], Comparison::Order, false),
            (&[Sign('<')], Comparison::Order, false),
            (&[Sign('>')], Comparison::Order, false),
        ];
        if self.word("not") {
            self.descend()?;
            return Some(Expression::Not(Box::new(self.comparison()?)));
        }
        let left = self.binary(true)?;
        let Some((_, kind, is_negated)) = OPERATORS.into_iter().find(|(signs, ..)| self.take(signs)) else {
            return Some(left);
        };
        let compared = Expression::Compare(Box::new(left), kind, Box::new(self.binary(true)?));
        Some(if is_negated { Expression::Not(Box::new(compared)) } else { compared })
    }

    fn binary(&mut self, is_sum: bool) -> Option<Expression> {
        let operand = |reader: &mut Self| if is_sum { reader.binary(false) } else { reader.postfix() };
        let mut left = operand(self)?;
        while let Some(sign) = if is_sum { "+-|&" } else { "*/%" }.chars().find(|sign| self.sign(*sign)) {
            self.descend()?;
            left = Expression::Binary(Box::new(left), sign, Box::new(operand(self)?));
        }
        Some(left)
    }

    fn postfix(&mut self) -> Option<Expression> {
        let mut left = self.atom()?;
        loop {
            let start = self.rest;
            left = match start {
                [Token::Sign('.'), Token::Word(name), rest @ ..] => {
                    self.rest = rest;
                    Expression::Attribute(Box::new(left), (*name).to_owned())
                }
                _ if self.sign('(') => match self.closed(true, ')')? {
                    Expression::List(arguments) => Expression::Call(Box::new(left), arguments),
                    generator => Expression::Call(Box::new(left), vec![generator]),
                },
                _ if self.sign('[') => match Box::new(self.item()?) {
                    start if self.take(&[Token::Sign(':'), Token::Sign(']')]) => {
                        Expression::From(Box::new(left), start)
                    }
                    index => self.sign(']').then(|| Expression::Index(Box::new(left), index))?,
                },
                _ => return Some(left),
            };
            self.descend()?;
        }
    }

    fn closed(&mut self, in_brackets: bool, bracket: char) -> Option<Expression> {
        self.sequence(in_brackets).filter(|_| self.sign(bracket))
    }

    fn atom(&mut self) -> Option<Expression> {
        let (first, rest) = self.rest.split_first()?;
        self.rest = rest;
        Some(match (*first, rest) {
            (Token::Word(prefix @ ("f" | "b" | "r" | "u")), [Token::Text(text), rest @ ..]) => {
                self.rest = rest;
                let text = Expression::Format(if prefix == "f" { (*text).to_owned() } else { text.replace('{', "{?") });
                self.followed_by_texts(text)
            }
            (Token::Text(text), _) => self.followed_by_texts(Expression::Text(text.to_owned())),
            (Token::Sign('-'), [Token::Word(digits), rest @ ..]) => {
                self.rest = rest;
                Expression::Number(digits.parse::<i64>().ok()?.checked_neg()?)
            }
            (Token::Word(word), _) if word.starts_with(|first: char| first.is_ascii_digit()) => {
                word.parse().map_or(Expression::Other(Vec::new()), Expression::Number)
            }
            (Token::Word("lambda" | "await"), _) => return None,
            (Token::Word(name), _) => Expression::Name(name.to_owned()),
            (Token::Sign('('), _) => self.closed(false, ')')?,
            (Token::Sign('['), _) => self.closed(true, ']')?,
            (Token::Sign('{'), _) => {
                let mut depth = 1;
                let end = rest.iter().position(|token| {
                    depth += i32::from(*token == Token::Sign('{')) - i32::from(*token == Token::Sign('}'));
                    depth == 0
                })?;
                self.rest = &rest[end + 1..];
                Expression::Other(Vec::new())
            }
            _ => return None,
        })
    }

    /// Strings that follow each other are a message, whose text does not matter.
    fn followed_by_texts(&mut self, first: Expression) -> Expression {
        let count = self.rest.len();
        while let [Token::Text(_), rest @ ..] | [Token::Word("f" | "b" | "r" | "u"), Token::Text(_), rest @ ..] =
            self.rest
        {
            self.rest = rest;
        }
        if self.rest.len() == count { first } else { Expression::Other(Vec::new()) }
    }
}

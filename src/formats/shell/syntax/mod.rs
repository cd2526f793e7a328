//! A script as the evaluator walks it: brush-parser's tree with its words parsed, its places in bytes and its depth
//! bounded.

mod guard;
mod lower;
mod word;

use std::sync::Arc;

use brush_parser::ast::{ArithmeticExpr, CaseItemPostAction};

use super::text::Text;
use super::world::{FileTest, Gap, Place};

/// brush-parser reads only plain strings. It is handed this character, which no script can hold, for each unknown part.
const STAND_IN: &str = "\0";

/// Parses `text`, which stands in `place` or was computed there. Its unknown parts are taken to hold no syntax.
pub fn parse(text: &Text, place: &Place) -> Result<Node, Gap> {
    if place.range.len() > crate::model::limits::SHELL_BYTES {
        return Err(Gap::Limit);
    }
    let plain = crate::model::wording::join(text.stretches(), STAND_IN);
    let (owned, place) = (plain.clone(), place.clone());
    guard::apart(&plain, move || lower::script(&owned, &place, 0))
}

/// A piece of what brush-parser has read.
fn restored(piece: &str) -> Text {
    Text::of_stretches(piece.split(STAND_IN))
}

pub fn arithmetic(text: &str) -> Option<ArithmeticExpr> {
    let owned = (text.len() <= 512 && guard::nesting(text) <= guard::NESTING).then(|| text.trim().to_owned())?;
    guard::apart(text, move || Ok(brush_parser::arithmetic::parse(&owned).ok())).ok()?
}

pub enum Node {
    Sequence(Vec<Node>),
    /// Commands joined by `&&` and `||`.
    Chain(Box<Node>, Vec<(Link, Node)>),
    Pipeline(Vec<Node>),
    Not(Box<Node>),
    Simple(Simple),
    Redirected(Box<Node>, Vec<Redirect>, Place),
    Subshell(Box<Node>),
    If(Vec<(Node, Node)>, Box<Node>),
    Case(Word, Vec<Arm>),
    For {
        name: String,
        values: Option<Vec<Word>>,
        body: Box<Node>,
    },
    While {
        condition: Box<Node>,
        body: Box<Node>,
        step: Option<Box<Node>>,
    },
    Function(String, Arc<Node>),
    Test(Test),
    Arithmetic(Word),
    /// A substitution that does not parse.
    Broken(Gap, Place),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    And,
    Or,
}

pub struct Arm {
    pub patterns: Vec<Word>,
    pub body: Node,
    pub then: CaseItemPostAction,
}

pub struct Simple {
    pub assignments: Vec<Assignment>,
    pub words: Vec<Operand>,
    pub redirects: Vec<Redirect>,
    pub place: Place,
}

pub enum Operand {
    Word(Word),
    /// An operand of `export`, `local` and the like.
    Assignment(Assignment),
    /// `<(...)`: the path of a file that holds this.
    Stream(Word),
}

pub struct Assignment {
    pub name: String,
    pub value: Assigned,
    pub appends: bool,
}

pub enum Assigned {
    Scalar(Word),
    Array(Vec<Word>),
    /// Elements by their keys, which are not kept track of.
    Keyed,
}

pub enum Redirect {
    Read(Word),
    /// A here-document, a here-string or `< <(...)`.
    Input(Word),
    Write {
        path: Word,
        appends: bool,
    },
    /// The output goes to another stream.
    Away,
}

pub enum Test {
    And(Box<Test>, Box<Test>),
    Or(Box<Test>, Box<Test>),
    Not(Box<Test>),
    Unary(Unary, Word),
    /// With the operator as `test` spells it.
    Binary(Word, String, Word),
}

#[derive(Clone, Copy)]
pub enum Unary {
    Empty,
    NotEmpty,
    IsSet,
    File(FileTest),
    Other,
}

impl Unary {
    pub fn named(operator: &str) -> Option<Self> {
        Some(match operator.strip_prefix('-')? {
            "z" => Self::Empty,
            "n" => Self::NotEmpty,
            "v" => Self::IsSet,
            "e" | "a" | "r" => Self::File(FileTest::Exists),
            "f" => Self::File(FileTest::File),
            "d" => Self::File(FileTest::Folder),
            "x" => Self::File(FileTest::Executable),
            "b" | "c" | "g" | "h" | "k" | "p" | "s" | "u" | "w" | "G" | "L" | "N" | "O" | "S" => {
                Self::File(FileTest::Other)
            }
            "t" | "o" | "R" => Self::Other,
            _ => return None,
        })
    }
}

pub struct Word {
    pub parts: Vec<Part>,
    /// What bash's brace expansion makes of it, if it has any.
    pub alternatives: Vec<Vec<Part>>,
    pub place: Place,
}

pub enum Part {
    Bare(Text),
    Literal(Text),
    Quoted(Vec<Part>),
    Parameter(Box<Parameter>),
    /// `$(...)`, which loses its last newlines.
    Command(Node),
    /// All that a command writes.
    Stream(Node),
    Arithmetic(Vec<Part>),
    Unknown,
}

pub struct Parameter {
    pub name: Name,
    pub is_indirect: bool,
    pub operation: Operation,
}

pub enum Name {
    /// A variable, a number, or a sign such as `?`.
    Plain(String),
    Element(String, Vec<Part>),
    /// Those of an array, or else the positional parameters.
    All {
        array: Option<String>,
        is_joined: bool,
    },
}

pub enum Operation {
    Value,
    Length,
    /// `-`, `=`, `?` and `+`. With a colon, an empty value counts as unset.
    IfUnset {
        then: Fallback,
        has_colon: bool,
        word: Vec<Part>,
    },
    Strip {
        end: End,
        is_greedy: bool,
        pattern: Vec<Part>,
    },
    Replace {
        anchor: Option<End>,
        is_global: bool,
        pattern: Vec<Part>,
        with: Vec<Part>,
    },
    Slice {
        offset: Vec<Part>,
        length: Option<Vec<Part>>,
    },
    Case {
        is_upper: bool,
        is_global: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fallback {
    Default,
    Assign,
    Fail,
    Alternative,
}

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Front,
    Back,
}

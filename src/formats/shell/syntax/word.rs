//! brush-parser's words into the evaluator's. What cannot be parsed is an unknown part, since a shell too complains of
//! it only on getting there.

use brush_parser::ParserOptions;
use brush_parser::word::{
    self, ParameterExpr as Expr, ParameterTestType, SpecialParameter, SubstringMatchKind, TildeExpr, WordPiece,
    WordPieceWithSource,
};

use super::{End, Fallback, Name, Operation, Parameter, Part, Word, guard, lower, restored};
use crate::formats::shell::tools::unescape;
use crate::formats::shell::world::Place;
use crate::model::limits;

/// How many words one word's braces may come to.
const ALTERNATIVES: usize = 256;

#[derive(Clone, Copy)]
pub struct Words<'a> {
    pub place: &'a Place,
    pub depth: usize,
}

impl Words<'_> {
    pub fn word(self, text: &str) -> Word {
        let alternatives = match text.contains('{') && (text.contains(',') || text.contains("..")) {
            true => match braces(text) {
                Some(all) if all == [text] => Vec::new(),
                Some(all) => all.iter().map(|text| self.parts(text)).collect(),
                None => vec![vec![Part::Unknown]],
            },
            false => Vec::new(),
        };
        Word { parts: self.parts(text), alternatives, place: self.place.clone() }
    }

    pub fn parts(self, text: &str) -> Vec<Part> {
        if !text.contains(['$', '`', '\'', '"', '\\', '~']) {
            return vec![Part::Bare(restored(text))];
        }
        self.parsed(text, false, word::parse)
    }

    /// Text in which quotes mean nothing.
    pub fn document(self, text: &str) -> Vec<Part> {
        self.parsed(text, true, word::parse_heredoc)
    }

    fn parsed<E>(
        self,
        text: &str,
        is_quoted: bool,
        parse: fn(&str, &ParserOptions) -> Result<Vec<WordPieceWithSource>, E>,
    ) -> Vec<Part> {
        let is_safe = self.depth <= limits::SHELL_DEPTH && guard::is_tame(text);
        match is_safe.then(|| parse(text, &ParserOptions::default())) {
            Some(Ok(pieces)) => Self { depth: self.depth + 1, ..self }.pieces(pieces, is_quoted),
            _ => vec![Part::Unknown],
        }
    }

    fn pieces(self, pieces: Vec<WordPieceWithSource>, is_quoted: bool) -> Vec<Part> {
        // The parser takes a `${` that it does not understand for plain text.
        let is_broken = |pair: &[WordPieceWithSource]| match (&pair[0].piece, &pair[1].piece) {
            (WordPiece::Text(dollar), WordPiece::Text(rest)) => dollar == "$" && rest.starts_with(['{', '(']),
            _ => false,
        };
        if pieces.windows(2).any(is_broken) {
            return vec![Part::Unknown];
        }
        pieces.into_iter().map(|piece| self.piece(piece.piece, is_quoted)).collect()
    }

    fn piece(self, piece: WordPiece, is_quoted: bool) -> Part {
        let command = |text: &str| {
            Part::Command(
                lower::script(text, self.place, self.depth)
                    .unwrap_or_else(|gap| super::Node::Broken(gap, self.place.clone())),
            )
        };
        match piece {
            WordPiece::Text(text) if is_quoted => Part::Literal(restored(&text)),
            WordPiece::Text(text) => Part::Bare(restored(&text)),
            WordPiece::SingleQuotedText(text) => Part::Literal(restored(&text)),
            WordPiece::AnsiCQuotedText(text) => {
                unescape(&restored(&text.replace("\\'", "'"))).map_or(Part::Unknown, Part::Literal)
            }
            WordPiece::EscapeSequence(text) => Part::Literal(restored(&String::from_iter(text.chars().skip(1)))),
            WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                Part::Quoted(self.pieces(inner, true))
            }
            WordPiece::TildeExpansion(TildeExpr::Home) => Part::Quoted(self.parts("$HOME")),
            WordPiece::TildeExpansion(_) => Part::Quoted(vec![Part::Unknown]),
            WordPiece::ParameterExpansion(expression) => self
                .parameter(expression, is_quoted)
                .map_or(Part::Unknown, |parameter| Part::Parameter(Box::new(parameter))),
            WordPiece::CommandSubstitution(text) => command(&text),
            WordPiece::BackquotedCommandSubstitution(text) => command(&text.replace("\\$", "$").replace("\\\\", "\\")),
            WordPiece::ArithmeticExpression(expression) => Part::Arithmetic(self.document(&expression.value)),
        }
    }

    fn parameter(self, expression: Expr, is_quoted: bool) -> Option<Parameter> {
        let parts = |text: Option<String>| self.parts(&text.unwrap_or_default());
        let if_unset = |then, test, text: Option<String>| {
            let text = text.unwrap_or_default();
            // Within double quotes, single ones are plain characters.
            let word = if is_quoted && !text.contains('"') { self.document(&text) } else { self.parts(&text) };
            Operation::IfUnset { then, has_colon: matches!(test, ParameterTestType::UnsetOrNull), word }
        };
        let strip = |end, is_greedy, pattern| Operation::Strip { end, is_greedy, pattern: parts(pattern) };
        let case = |is_upper, is_global| Operation::Case { is_upper, is_global };
        let (parameter, is_indirect, operation) = match expression {
            Expr::Parameter { parameter, indirect } => (parameter, indirect, Operation::Value),
            Expr::ParameterLength { parameter, indirect } => (parameter, indirect, Operation::Length),
            Expr::UseDefaultValues { parameter, indirect, test_type, default_value } => {
                (parameter, indirect, if_unset(Fallback::Default, test_type, default_value))
            }
            Expr::AssignDefaultValues { parameter, indirect, test_type, default_value } => {
                (parameter, indirect, if_unset(Fallback::Assign, test_type, default_value))
            }
            Expr::IndicateErrorIfNullOrUnset { parameter, indirect, test_type, .. } => {
                (parameter, indirect, if_unset(Fallback::Fail, test_type, None))
            }
            Expr::UseAlternativeValue { parameter, indirect, test_type, alternative_value } => {
                (parameter, indirect, if_unset(Fallback::Alternative, test_type, alternative_value))
            }
            Expr::RemoveSmallestSuffixPattern { parameter, indirect, pattern } => {
                (parameter, indirect, strip(End::Back, false, pattern))
            }
            Expr::RemoveLargestSuffixPattern { parameter, indirect, pattern } => {
                (parameter, indirect, strip(End::Back, true, pattern))
            }
            Expr::RemoveSmallestPrefixPattern { parameter, indirect, pattern } => {
                (parameter, indirect, strip(End::Front, false, pattern))
            }
            Expr::RemoveLargestPrefixPattern { parameter, indirect, pattern } => {
                (parameter, indirect, strip(End::Front, true, pattern))
            }
            Expr::UppercaseFirstChar { parameter, indirect, pattern } if is_blank(&pattern) => {
                (parameter, indirect, case(true, false))
            }
            Expr::UppercasePattern { parameter, indirect, pattern } if is_blank(&pattern) => {
                (parameter, indirect, case(true, true))
            }
            Expr::LowercaseFirstChar { parameter, indirect, pattern } if is_blank(&pattern) => {
                (parameter, indirect, case(false, false))
            }
            Expr::LowercasePattern { parameter, indirect, pattern } if is_blank(&pattern) => {
                (parameter, indirect, case(false, true))
            }
            Expr::Substring { parameter, indirect, offset, length } => {
                let length = length.map(|length| self.document(&length.value));
                (parameter, indirect, Operation::Slice { offset: self.document(&offset.value), length })
            }
            Expr::ReplaceSubstring { parameter, indirect, pattern, replacement, match_kind } => {
                let anchor = match match_kind {
                    SubstringMatchKind::Prefix => Some(End::Front),
                    SubstringMatchKind::Suffix => Some(End::Back),
                    SubstringMatchKind::FirstOccurrence | SubstringMatchKind::Anywhere => None,
                };
                let is_global = matches!(match_kind, SubstringMatchKind::Anywhere);
                (
                    parameter,
                    indirect,
                    Operation::Replace { anchor, is_global, pattern: self.parts(&pattern), with: parts(replacement) },
                )
            }
            _ => return None,
        };
        let name = match parameter {
            word::Parameter::Named(name) => Name::Plain(name),
            word::Parameter::Positional(number) => Name::Plain(number.to_string()),
            word::Parameter::Special(SpecialParameter::AllPositionalParameters { concatenate }) => {
                Name::All { array: None, is_joined: concatenate }
            }
            word::Parameter::Special(sign) => Name::Plain(sign.to_string()),
            word::Parameter::NamedWithIndex { name, index } => Name::Element(name, self.document(&index)),
            word::Parameter::NamedWithAllIndices { name, concatenate } => {
                Name::All { array: Some(name), is_joined: concatenate }
            }
        };
        Some(Parameter { name, is_indirect, operation })
    }
}

fn is_blank(pattern: &Option<String>) -> bool {
    pattern.as_ref().is_none_or(String::is_empty)
}

/// The words that `a{b,c}` and `{1..3}` stand for, or `None` for too many.
fn braces(text: &str) -> Option<Vec<String>> {
    let (mut done, mut waiting) = (Vec::new(), vec![text.to_owned()]);
    while let Some(text) = waiting.pop() {
        match first_braces(&text)? {
            Some(all) => waiting.extend(all.into_iter().rev()),
            None => done.push(text),
        }
        if done.len() + waiting.len() > ALTERNATIVES {
            return None;
        }
    }
    Some(done)
}

/// Expands one pair of braces, if there is one outside quotes and substitutions.
fn first_braces(text: &str) -> Option<Option<Vec<String>>> {
    let pieces = guard::is_tame(text).then(|| word::parse(text, &ParserOptions::default()))?.ok()?;
    let bare = pieces.iter().filter(|piece| matches!(piece.piece, WordPiece::Text(_)));
    // For each open brace, where it and its commas stand.
    let (mut open, mut outermost) = (Vec::<Vec<usize>>::new(), None::<Vec<usize>>);
    for at in bare.flat_map(|piece| piece.start_index..piece.end_index) {
        match text.as_bytes().get(at)? {
            b'{' => open.push(vec![at]),
            b',' => open.last_mut().into_iter().for_each(|marks| marks.push(at)),
            b'}' => {
                let Some(mut marks) = open.pop() else { continue };
                let expands = marks.len() > 1 || text[marks[0]..at].contains("..");
                marks.push(at);
                if expands && outermost.as_ref().is_none_or(|earlier| marks[0] < earlier[0]) {
                    outermost = Some(marks);
                }
            }
            _ => {}
        }
    }
    let Some(marks) = outermost else { return Some(None) };
    let (before, after) = (&text[..marks[0]], &text[marks.last()? + 1..]);
    let mut members: Vec<String> = marks.windows(2).map(|pair| text[pair[0] + 1..pair[1]].to_owned()).collect();
    if let [range] = &members[..] {
        let number = |text: &str| text.parse::<u16>().ok().filter(|number| number.to_string() == text);
        let (first, last) = range.split_once("..")?;
        members = (number(first)?..=number(last)?).take(ALTERNATIVES + 1).map(|number| number.to_string()).collect();
    }
    let fits = (1..=ALTERNATIVES).contains(&members.len()) && text.len() <= 4096;
    fits.then(|| Some(members.iter().map(|member| format!("{before}{member}{after}")).collect()))
}

//! Keeps brush-parser from harm. It recurses without a bound, backtracks exponentially on deep nesting, and unwraps
//! numbers that may not fit.

use std::sync::mpsc;
use std::time::Duration;

use brush_parser::Token;

use crate::formats::shell::world::Gap;
use crate::model::limits;

/// How deep the constructs on which the parser backtracks may nest.
pub const NESTING: usize = 10;
/// The most stack that the parser takes for one level, unoptimised.
const FRAME_BYTES: usize = 48 << 10;
const OPENERS: usize = 20_000;
/// For input that gets past the counts below. The largest script that is allowed takes a few seconds.
const PATIENCE: Duration = Duration::from_secs(30);

/// Runs `parse` on a thread whose stack would do even if everything in `text` that can nest did.
pub fn apart<T: Send + 'static>(text: &str, parse: impl FnOnce() -> Result<T, Gap> + Send + 'static) -> Result<T, Gap> {
    let signs = text.bytes().filter(|byte| b"({[!&|=?~".contains(byte)).count();
    let words: usize = ["if", "do", "case", "coproc"].iter().map(|word| text.matches(word).count()).sum();
    if text.len() > limits::SHELL_BYTES || signs + words > OPENERS {
        return Err(Gap::Limit);
    }
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new()
        .stack_size((8 << 20) + (signs + words) * FRAME_BYTES)
        .spawn(move || sender.send(parse()).is_ok())
        .map_err(|error| Gap::Syntax(error.to_string()))?;
    receiver.recv_timeout(PATIENCE).unwrap_or(Err(Gap::Limit))
}

/// How deep brackets nest, quoted or not.
pub fn nesting(text: &str) -> usize {
    let depths = text.bytes().scan(0_usize, |depth, byte| {
        match byte {
            b'(' | b'{' | b'[' => *depth += 1,
            b')' | b'}' | b']' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

/// Whether a word is safe to hand to the parser of words.
pub fn is_tame(word: &str) -> bool {
    let has_huge_tilde = word
        .split('~')
        .skip(1)
        .any(|rest| rest.trim_start_matches(['+', '-']).bytes().take_while(u8::is_ascii_digit).count() > 18);
    !has_huge_tilde && (!word.contains('$') || nesting(word) <= NESTING)
}

/// The tokenizer never ends on some here-documents whose tag is empty or holds a substitution.
pub fn check_text(text: &str) -> Result<(), Gap> {
    let is_odd = |rest: &str| {
        let tag = rest.trim_start_matches('-').trim_start_matches([' ', '\t']);
        let mut start = tag.split(char::is_whitespace).next().unwrap_or_default().split([';', '|', '>', ')']);
        let start = start.next().unwrap_or_default();
        start.starts_with("''")
            || start.starts_with("\"\"")
            || ["$(", "${", "$["].iter().any(|sign| start.contains(sign))
    };
    let mut documents = text.split("<<<").flat_map(|part| part.split("<<").skip(1));
    if documents.any(is_odd) { Err(Gap::Syntax("a here-document has no plain tag".to_owned())) } else { Ok(()) }
}

pub fn check_tokens(tokens: &[Token]) -> Result<(), Gap> {
    // For each open `case`, and for the script itself, the brackets that are open in it.
    let mut open = vec![0_usize];
    for (index, token) in tokens.iter().enumerate() {
        let starts_command = index.checked_sub(1).is_none_or(|before| {
            matches!(&tokens[before], Token::Operator(..))
                || ["then", "do", "else", "{", "in"].contains(&tokens[before].to_str())
        });
        match (token.to_str(), open.last_mut()) {
            ("(", Some(brackets)) => *brackets += 1,
            (")", Some(brackets)) => *brackets = brackets.saturating_sub(1),
            ("case", _) if starts_command => open.push(0),
            ("esac", _) => open.truncate(open.len().max(2) - 1),
            _ => {}
        }
        let (word, next) = (token.to_str(), tokens.get(index + 1).map_or("", Token::to_str));
        let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
        let touches =
            tokens.get(index + 1).is_some_and(|next| next.location().start.index == token.location().end.index);
        let is_bad_stream = is_number && touches && word.parse::<i32>().is_err() && next.starts_with(['<', '>']);
        let is_subscript = word.split_once('[').is_some_and(|(name, _)| crate::model::is_variable_name(name));
        if is_bad_stream
            || open.len() + open.iter().sum::<usize>() > NESTING
            || (is_subscript && nesting(word) > NESTING)
        {
            return Err(Gap::Limit);
        }
    }
    Ok(())
}

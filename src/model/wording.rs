//! Lists, counts and suggestions in messages.

use std::fmt::Display;

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let allowed = (word.len() / 3).max(1);
    let scored = candidates.into_iter().map(|other| (strsim::osa_distance(&word, &other.to_lowercase()), other));
    scored.filter(|(distance, _)| *distance <= allowed).min().map(|(_, other)| other)
}

/// "did you mean ...", or else the list of choices.
pub fn suggest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<&str> = candidates.into_iter().collect();
    match closest(word, candidates.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None if candidates.is_empty() => "there are none to choose from".to_owned(),
        None => format!("choose from {}", quoted(candidates)),
    }
}

pub fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

pub fn quoted(items: impl IntoIterator<Item = impl Display>) -> String {
    join(items.into_iter().map(|item| format!("`{item}`")), ", ")
}

/// A comma-separated list that stops after `most` items and counts the rest.
pub fn some_of(items: impl IntoIterator<Item = impl Display>, most: usize) -> String {
    let items: Vec<_> = items.into_iter().collect();
    let shown = join(items.iter().take(most), ", ");
    if items.len() > most { format!("{shown} and {} more", items.len() - most) } else { shown }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first line of a script, cut to fit in a message.
pub fn headline(script: &str) -> String {
    let first: String = script.trim().lines().next().unwrap_or_default().chars().take(60).collect();
    if first == script.trim() { first } else { format!("{first} ...") }
}

/// Words for a script's line, which count from 1, to follow "it failed".
pub fn at_line(script: &str, number: usize) -> String {
    format!(" at its line {number}, `{}`", headline(script.lines().nth(number.saturating_sub(1)).unwrap_or_default()))
}

/// The words of the error at the bottom of a chain, which say the most.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

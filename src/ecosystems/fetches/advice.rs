//! The `fetch` entry that would give a step what it has tried to download.

use crate::model::{redact, slug};

/// A name for what is at an address.
pub fn name_for(address: &str) -> String {
    let path = address.split(['?', '#']).next().unwrap_or(address).trim_end_matches(".git").trim_end_matches('/');
    let mut name = slug(path.rsplit(['/', ':']).next().unwrap_or(path));
    name.truncate(60);
    name
}

fn addresses_in(line: &str) -> impl Iterator<Item = &str> {
    let words = line.split(|c: char| c.is_whitespace() || "'\"`<>()".contains(c));
    let is_address =
        |word: &&str| ["https://", "http://", "git://", "ssh://"].iter().any(|start| word.starts_with(start));
    words.filter(is_address).map(|address| address.trim_end_matches([':', ',', '.', ';', '/']))
}

/// What to add to a step that had no network, going by the last address in its output, or else the first in its script.
/// An address that one of its entries is named after does not count.
pub fn advice(output: &[String], script: &str, entries: &[&str]) -> Option<String> {
    let lines = output.iter().rev().map(String::as_str).chain(script.lines());
    let (line, address) = lines
        .flat_map(|line| addresses_in(line).map(move |address| (line, address)))
        .find(|(_, address)| !entries.contains(&&*name_for(address)))?;
    let (name, shown) = (name_for(address), redact(address));
    let is_git = address.ends_with(".git")
        || !address.starts_with("http")
        || ["unable to access", "clone"].iter().any(|sign| line.contains(sign));
    let add = format!("it has asked for {shown}; to lock that, add this to the step's `fetch`");
    Some(match is_git {
        _ if address.contains("crates.io") => format!("{add}:\n- {{name: crates, cargo: Cargo.lock}}"),
        true => format!("{add}:\n- {{name: {name}, git: \"{shown}\", ref: THE_TAG_OR_COMMIT}}"),
        false => format!(
            "{add}, and have the step read `dest` in place of the address:\n- {{name: {name}, url: \"{shown}\", dest: /src/{name}}}\n\
             docs/fetching.md says how to tell that to CMake"
        ),
    })
}

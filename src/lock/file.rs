//! The lock as text: its format's version, and the two sides of a merge that git could not finish.

use std::collections::BTreeMap;
use std::sync::Arc;

use saphyr_parser::{Event, Parser};

use super::{Key, Lock, Locked, v1, v2};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::{Platform, limits, wording};

const AGAIN: &str = "restore it from version control, or delete it and run `pinforge lock`";

/// The folder of an environment's venv, by the environment's id and the Python's place. Format 1 does not tell.
pub type VenvFolder<'a> = &'a dyn Fn(&str, usize) -> Option<String>;

enum Document {
    One(v1::File),
    Two(v2::File),
}

pub fn parse(bytes: &[u8], name: &str, venv: VenvFolder) -> Result<Lock, Diagnostic> {
    let unreadable =
        |why: String| Diagnostic::error(Code::LockInvalid, format!("{name} cannot be read: {why}")).help(AGAIN);
    let document = |text: &str| {
        // The version is read first and alone, since a later format may differ in everything else.
        let version = text.lines().find_map(|line| line.strip_prefix("version:")?.trim().parse::<u32>().ok());
        let read = match version.ok_or_else(|| unreadable("it does not start with its format version".to_owned()))? {
            1..=3 if has_aliases(text) => return Err(unreadable("it has YAML aliases".to_owned())),
            1 => serde_yaml::from_str(text).map(Document::One),
            2 | 3 => serde_yaml::from_str(text).map(Document::Two),
            other => {
                return Err(unreadable(format!("it has format {other}, and this pinforge reads 1 to 3"))
                    .help("upgrade pinforge"));
            }
        };
        read.map_err(|error| unreadable(error.to_string()))
    };
    let read = |document: &Document| match document {
        Document::One(file) => file.read(venv).map_err(unreadable),
        Document::Two(file) => file.read().map_err(unreadable),
    };
    // pinforge ends no line with white space, so any that is there came from an editor or from git.
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let text: String = text.lines().flat_map(|line| [line.trim_end_matches([' ', '\t', '\r']), "\n"]).collect();
    let Some([ours, theirs]) = sides(&text).map_err(unreadable)? else { return read(&document(&text)?) };
    let (mut ours, mut other) = (document(&ours)?, document(&theirs)?);
    // git may have taken one side's mention of a file, and left its record in a conflict.
    match (&mut ours, &mut other) {
        (Document::One(ours), Document::One(other)) => ours.share_tables(other),
        (Document::Two(ours), Document::Two(other)) => ours.share_tables(other),
        _ => {}
    }
    let (mut lock, other) = (read(&ours)?, read(&other)?);
    for (key, locked) in &other.entries {
        lock.entries.entry(key.clone()).or_insert_with(|| locked.clone());
    }
    other.flaws.damage.into_iter().for_each(|(key, damage)| _ = lock.flaws.damage.entry(key).or_insert(damage));
    lock.flaws.theirs = Some(other.entries);
    Ok(lock)
}

/// pinforge writes no aliases, and serde_yaml would expand them without a limit on size.
fn has_aliases(text: &str) -> bool {
    text.contains('*')
        && text.contains('&')
        && Parser::new_from_str(text).map_while(Result::ok).any(|(event, _)| matches!(event, Event::Alias(_)))
}

/// The text as each side of a merge has it, if git has left conflict markers.
fn sides(text: &str) -> Result<Option<[String; 2]>, String> {
    #[derive(Clone, Copy, PartialEq)]
    enum Part {
        Both,
        Ours,
        Ancestor,
        Theirs,
    }
    if !text.lines().any(|line| line.starts_with("<<<<<<<")) {
        return Ok(None);
    }
    let (mut sides, mut part, mut nested) = ([String::new(), String::new()], Part::Both, 0_usize);
    for line in text.split_inclusive('\n') {
        match (part, line.get(..7)) {
            // The ancestor of a merge may itself be a merge with conflicts.
            (Part::Ancestor, Some("<<<<<<<")) => nested += 1,
            (Part::Ancestor, Some(">>>>>>>")) if nested > 0 => nested -= 1,
            (Part::Ancestor, _) if nested > 0 => {}
            (Part::Both, Some("<<<<<<<")) => part = Part::Ours,
            (Part::Ours, Some("|||||||")) => part = Part::Ancestor,
            (Part::Ours | Part::Ancestor, Some("=======")) => part = Part::Theirs,
            (Part::Theirs, Some(">>>>>>>")) => part = Part::Both,
            (_, Some("<<<<<<<" | "|||||||" | "=======" | ">>>>>>>")) => {
                return Err("its conflict markers are out of order".to_owned());
            }
            (Part::Both, _) => sides.iter_mut().for_each(|side| *side += line),
            (Part::Ours, _) => sides[0] += line,
            (Part::Theirs, _) => sides[1] += line,
            (Part::Ancestor, _) => {}
        }
    }
    if part == Part::Both { Ok(Some(sides)) } else { Err("its last conflict has no end".to_owned()) }
}

/// Makes each entry after the one that it starts from, which is what both formats need.
pub fn assemble<E>(
    environments: &BTreeMap<String, BTreeMap<Platform, E>>,
    parent_of: impl Fn(&E) -> Option<&String>,
    mut read: impl FnMut(&E, Key, Option<Arc<Locked>>, &mut Vec<String>) -> Result<Locked, String>,
) -> Result<Lock, String> {
    let mut lock = Lock::default();
    let mut waiting: Vec<(Key, &E)> = environments
        .iter()
        .flat_map(|(id, all)| all.iter().map(|(platform, entry)| ((id.clone(), *platform), entry)))
        .collect();
    for _ in 0..=limits::CHAIN_DEPTH + 1 {
        for (key, entry) in std::mem::take(&mut waiting) {
            let parent = parent_of(entry).map(|id| lock.entries.get(&(id.clone(), key.1)).cloned());
            if matches!(parent, Some(None)) {
                waiting.push((key, entry));
                continue;
            }
            let mut damage = Vec::new();
            lock.insert(Arc::new(read(entry, key.clone(), parent.flatten(), &mut damage)?));
            lock.flaws.damage.extend((!damage.is_empty()).then_some((key, damage)));
        }
    }
    match waiting.first() {
        Some(((id, _), _)) => Err(format!("it lacks the environment that `{id}` starts from")),
        None => Ok(lock),
    }
}

/// A file that no entry names is the trace of a lost line, which may have been any entry's.
pub fn note_strays<'a>(lock: &mut Lock, strays: impl Iterator<Item = &'a str>) {
    let strays: Vec<&str> = strays.collect();
    if !strays.is_empty() {
        let line = format!("no environment installs {}", wording::some_of(strays, 3));
        lock.entries.keys().for_each(|key| lock.flaws.damage.entry(key.clone()).or_default().push(line.clone()));
    }
}

//! Findings that need no solver.

use super::{Constraint, List, Source, Trust, Universe, preset};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::Os;

const CODENAMES: [&str; 15] = [
    "stretch", "buster", "bullseye", "bookworm", "trixie", "forky", "xenial", "bionic", "focal", "jammy", "noble",
    "oracular", "plucky", "questing", "resolute",
];

/// Declared sources that name another release than the base's.
pub fn releases(sources: &[Source], os: &Os) -> Vec<Diagnostic> {
    if os.codename.is_empty() {
        return Vec::new();
    }
    let ours = format!("{}{}", os.id, os.version.replace('.', ""));
    let is_other = |word: &&str| {
        let numbered = preset::nvidia_repository(word).is_some();
        (CODENAMES.contains(word) && *word != os.codename) || (numbered && *word != ours)
    };
    let finding = |source: &Source| {
        let other = source.line.suite.split(['-', '/']).chain(source.line.url.place().split('/')).find(is_other)?;
        let message = format!("the source `{}` is for {other}, and the base is {os}", source.line.name);
        let help = "if the base's tag has moved on to a new release, name the release in the tag; else use the source's suite for this one";
        Some(Diagnostic::warning(Code::SourceOtherRelease, message).help(help).at(source.at.as_ref()?))
    };
    sources.iter().filter_map(finding).collect()
}

/// cuda-keyring writes a line of its own for NVIDIA's repository. pinforge's line gives way to it, but the base's stays.
pub fn cuda_keyring(lists: &[List], sources: &[Source], universe: &Universe) -> Option<Diagnostic> {
    const KEY: &str = "/usr/share/keyrings/cuda-archive-keyring.gpg";
    let mut requests = lists.iter().flat_map(|list| list.requests.iter());
    let request = requests
        .find(|request| &*request.name == preset::NVIDIA_KEYRING && request.constraint != Constraint::Absent)?;
    let clashes = |source: &&Source| {
        matches!(source.trust, Trust::Base)
            && preset::is_nvidias(&source.line.url)
            && source.line.signed_by.as_deref() != Some(KEY)
    };
    let source = sources.iter().find(clashes).filter(|_| universe.versions(&request.name).installed().is_none())?;
    let message = format!(
        "{} adds a second line for the base's source {source}\n`apt-get update` will then fail with \"Conflicting values set for option Signed-By\"",
        request.name
    );
    Some(
        Diagnostic::warning(Code::SourceInvalid, message)
            .help("remove this entry: the base has that repository already")
            .at(&request.at),
    )
}

/// The entries of the indexes that the solver met and found broken.
pub fn skipped(universe: &Universe) -> Vec<Diagnostic> {
    universe
        .skipped()
        .into_iter()
        .map(|entry| {
            Diagnostic::warning(Code::StanzaSkipped, format!("a broken entry was left out: {entry}"))
                .help("tell its owner if you need it")
        })
        .collect()
}

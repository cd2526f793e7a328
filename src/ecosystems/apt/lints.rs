//! Findings that need no solver.

use super::{Constraint, List, Source, Trust, Universe, preset};
use crate::diagnostic::{Code, Diagnostic};
use crate::formats::shell;
use crate::model::Os;
use crate::spec;

const CODENAMES: [&str; 15] = [
    "stretch", "buster", "bullseye", "bookworm", "trixie", "forky", "xenial", "bionic", "focal", "jammy", "noble",
    "oracular", "plucky", "questing", "resolute",
];

/// Steps that change packages behind the lock's back. With `apt.unlocked`, the project has said that it knows.
pub fn steps(environment: &spec::Environment) -> Vec<Diagnostic> {
    let changes_packages = |command: &shell::Call| {
        let has = |words: &[&str]| {
            command.arguments.iter().any(|argument| argument.known().is_some_and(|word| words.contains(&word)))
        };
        match command.program() {
            Some("apt" | "apt-get" | "aptitude") => has(&[
                "install",
                "reinstall",
                "remove",
                "purge",
                "upgrade",
                "dist-upgrade",
                "full-upgrade",
                "autoremove",
                "build-dep",
                "satisfy",
            ]),
            Some("dpkg") => has(&["-i", "--install", "--unpack", "-r", "--remove", "-P", "--purge"]),
            _ => false,
        }
    };
    if !environment.apt.unlocked.is_empty() {
        return Vec::new();
    }
    let finding = |script: &spec::Text| {
        let program =
            shell::find_call(script, &|call| call.program().filter(|_| changes_packages(call)).map(str::to_owned))?;
        let message = format!("this step runs {program}, so the image will differ from the lock");
        Some(
            Diagnostic::warning(Code::StepRunsApt, message)
                .help("move the packages to a list, or name those that it changes in `apt.unlocked`")
                .at(&script.at),
        )
    };
    environment.scripts().filter_map(finding).collect()
}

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

//! A stage's apt: its sources, its keys and its packages, as each action changes them.

use super::action::{Action, Install, KeyPlace};
use super::check::Given;
use super::follow::Follower;
use super::lists;
use super::plain_apt::{Call, Checker, State};
use super::python_check::Image;
use crate::diagnostic::{Code, Diagnostic, Position, Report, Severity, SourceFile};
use crate::ecosystems::apt::{self, DeclaredSource, Keyring, Source, Trust, preset, sources_list};
use crate::ecosystems::base::Locator;
use crate::lock::resolve::system::rpm_cuda::Undeclared;
use crate::model::{Variables, limits};
use crate::spec::{self, BaseSpec, Preset, Root};

/// The files and variables that replace apt's default policy for keys.
const POLICY_FILES: [&str; 2] =
    ["/etc/crypto-policies/back-ends/apt-sequoia.config", "/etc/crypto-policies/back-ends/sequoia.config"];
const POLICY_VARIABLES: [&str; 2] = ["APT_SEQUOIA_CRYPTO_POLICY", "SEQUOIA_CRYPTO_POLICY"];

/// An image's apt as the instructions so far have left it.
#[derive(Clone)]
pub struct Apt {
    pub state: State,
    /// Sources that wait for the next install, by when their keys have been seen.
    added: Vec<(sources_list::Entry, String, Position)>,
    keys: Vec<(KeyPlace, Keyring)>,
    /// Something that could not be followed may offer more.
    is_blind: bool,
    /// It has been told to take keys that it would refuse.
    pub is_lenient: bool,
    pub takes_expired: bool,
    has_indexes: bool,
    /// It has installed what packages recommend, which is not solved here.
    has_recommended: bool,
}

pub fn not_followed(why: impl std::fmt::Display, at: &Position) -> Diagnostic {
    Diagnostic::warning(Code::NotFollowed, format!("this was not checked: {why}")).at(at)
}

impl Apt {
    pub fn start(
        checker: &mut Checker,
        base: &BaseSpec,
        at: &Position,
        given: &Given,
        report: &mut Report,
    ) -> Result<Self, Diagnostic> {
        let mut apt = Self {
            state: checker.start(base, given.platform, at)?,
            added: Vec::new(),
            keys: Vec::new(),
            is_blind: false,
            is_lenient: false,
            takes_expired: false,
            has_indexes: false,
            has_recommended: false,
        };
        let mut actions: Vec<(Action, String)> = given
            .keys
            .iter()
            .map(|path| (Action::KeyFile(path.clone(), KeyPlace::Any), path.to_string_lossy().into_owned()))
            .collect();
        for text in given.sources {
            let entry = sources_list::one_line(text)
                .or_else(|| sources_list::one_line(&format!("deb {text}")))
                .or_else(|| sources_list::one_line(&format!("deb {text} /")));
            match entry.filter(|_| text.contains("://")) {
                Some(mut entry) => {
                    actions.extend(
                        entry.signed_by.take().map(|path| (Action::KeyFile(path.clone().into(), KeyPlace::Any), path)),
                    );
                    entry.components.extend(
                        (entry.components.is_empty() && !entry.suite.ends_with('/')).then(|| "main".to_owned()),
                    );
                    actions.push((Action::Source(entry, "sources".to_owned()), text.clone()));
                }
                None => actions.push((Action::Preset(Preset::named(text)?, None), text.clone())),
            }
        }
        for (action, text) in actions {
            let text = crate::model::redact(&text);
            apt.apply(
                checker,
                action,
                &SourceFile::inline("the command line", &text).at(0..text.len()),
                &Variables::new(),
                report,
            )?;
        }
        Ok(apt)
    }

    pub fn image<'a>(&'a self, locator: Locator<'a>, context: &'a Root, follower: &'a Follower) -> Image<'a> {
        let has_more_packages =
            self.is_blind || self.has_recommended || self.state.base.record.need_installer().is_err();
        let (seen, library_path) =
            (&follower.seen, follower.variables.get("LD_LIBRARY_PATH").map_or("", String::as_str));
        let has_more = self.is_blind
            || self.has_recommended
            || seen.unseen.may_be_loaded(library_path, seen.pythons.folders.iter());
        Image {
            locator,
            context,
            state: &self.state,
            variables: &follower.variables,
            has_more,
            has_more_packages,
            is_blind: self.is_blind,
        }
    }

    /// `Ok(false)` when the sources cannot be read, which leaves nothing more to check.
    pub fn apply(
        &mut self,
        checker: &mut Checker,
        action: Action,
        at: &Position,
        variables: &Variables,
        report: &mut Report,
    ) -> Result<bool, Diagnostic> {
        let is_named =
            |names: &[String], name: &str| names.iter().any(|pattern| wildmatch::WildMatch::new(pattern).matches(name));
        let mut add_key = |place, bytes: Result<Vec<u8>, String>| match bytes.and_then(|bytes| Keyring::parse(&bytes)) {
            Ok(keys) => self.keys.push((place, keys)),
            Err(why) => report.push(not_followed(format!("the key cannot be read: {why}"), at)),
        };
        match action {
            Action::KeyFile(path, place) => add_key(
                place,
                fs_err::File::open(path)
                    .and_then(|file| limits::read_all(file, limits::TEXT_BYTES))
                    .map_err(|error| error.to_string()),
            ),
            Action::KeyUrl(url, place) => add_key(
                place,
                checker.locator.fetcher.get(&url, limits::TEXT_BYTES).map_err(|failure| failure.to_string()),
            ),
            Action::Install(_) if let Err(refusal) = self.state.base.record.need_installer() => {
                report.push(
                    Diagnostic::note(Code::NotFollowed, format!("this was not checked: {}", refusal.message)).at(at),
                );
            }
            Action::Install(install) => {
                self.has_recommended |= install.takes_recommends;
                let risks = [
                    (
                        !self.has_indexes && !self.is_blind,
                        "no `apt-get update` was seen before this, and images rarely keep apt's indexes",
                        "put `apt-get update &&` before it",
                    ),
                    (
                        install.may_prompt,
                        "apt will ask before it installs a dependency, and a build cannot answer",
                        "pass `-y`",
                    ),
                ];
                let diagnostic = risks.into_iter().filter(|(holds, ..)| *holds);
                report.extend(
                    diagnostic.map(|(_, message, help)| Diagnostic::warning(Code::AptCall, message).help(help).at(at)),
                );
                return self.install(checker, &install, at, variables, report);
            }
            Action::Remove(names) => self.state.installed.retain(|package| !is_named(&names, &package.control.name)),
            Action::Hold(names, hold) => self
                .state
                .installed
                .iter_mut()
                .filter(|package| is_named(&names, &package.control.name))
                .for_each(|package| package.held = hold),
            Action::Source(entry, stem) => {
                self.is_lenient |= entry.trusted;
                self.added.push((entry, stem, at.clone()));
            }
            Action::DropSource(stem) => {
                let stems = [stem];
                self.added.retain(|(_, list, _)| !is_named(&stems, list));
                self.state.sources.retain(|source| !is_named(&stems, &source.line.name));
            }
            Action::Preset(preset, url) => {
                let declared = DeclaredSource { spec: spec::Source::of_preset(preset, url, at), keyring: None };
                self.state.sources = apt::with_declared(
                    self.state.sources.clone(),
                    &[declared],
                    &self.state.base.record.os,
                    self.state.platform,
                )?;
            }
            Action::Lost(why) => {
                self.is_blind = true;
                report.push(not_followed(why, at));
            }
            Action::Unread(gap) => {
                self.is_blind = true;
                report.push(not_followed(gap, at));
            }
            Action::Upgrade(_) => {
                report.push(not_followed("an upgrade changes the versions that later commands meet", at))
            }
            Action::Unnamed => report
                .push(not_followed("some of these packages come from a pattern or a value that is not known here", at)),
            Action::Dnf(action) => match &mut self.state.dnf {
                Some(dnf) => {
                    let (base, platform, variables) =
                        (&self.state.base.record, self.state.platform, &variables.clone().into());
                    dnf.apply(
                        checker,
                        action,
                        &Undeclared { base, variables, platform, at },
                        &mut self.is_blind,
                        report,
                    )
                }
                None => {
                    self.is_blind = true;
                    report
                        .push(Diagnostic::note(Code::NotFollowed, "this was not checked: the base has no rpm").at(at));
                }
            },
            Action::Indexes(are_there) => self.has_indexes = are_there,
            Action::Upkeep | Action::DropsRecords | Action::Python(_) => {}
        }
        Ok(true)
    }

    /// The added keys that apt reads for a source with this `signed-by`.
    fn keys_for(&self, signed_by: Option<&str>) -> Keyring {
        let paths: Vec<&str> =
            signed_by.iter().flat_map(|own| own.split([',', ' '])).filter(|path| path.starts_with('/')).collect();
        let is_read = |place: &KeyPlace| match place {
            KeyPlace::Any => true,
            KeyPlace::Shared => paths.is_empty(),
            KeyPlace::File(path) if paths.is_empty() => path.starts_with("/etc/apt/trusted.gpg"),
            KeyPlace::File(path) => paths.contains(&&**path),
        };
        let mut keyring = Keyring::default();
        self.keys.iter().filter(|(place, _)| is_read(place)).for_each(|(_, keys)| keyring.extend(keys));
        keyring
    }

    /// `added` with the keys that the base has for a source with this `signed-by`.
    fn trust(&self, added: &Keyring, signed_by: Option<&str>) -> Trust {
        let mut keyring = apt::keyring_in(&self.state.base.files, signed_by);
        [added, &preset::DEBIAN_KEYS].into_iter().for_each(|more| keyring.extend(more));
        Trust::Keys(keyring)
    }

    /// Whether the base replaces apt's default policy for keys.
    fn has_own_policy(&self, locator: Locator) -> Result<bool, Diagnostic> {
        let State { base, platform, at, .. } = &self.state;
        let Some(image) = &base.record.image else { return Ok(false) };
        let files = locator.summary(image, *platform).map_err(|error| Diagnostic::from(&error).at(at))?;
        Ok(POLICY_VARIABLES.iter().any(|name| base.variables.contains_key(*name))
            || POLICY_FILES.iter().any(|path| files.file(path).is_some()))
    }

    /// Gives each source the keys that have been added for it, and takes in the sources that wait.
    fn settle_sources(&mut self, checker: &mut Checker, report: &mut Report) {
        let mut sources = std::mem::take(&mut self.state.sources);
        for source in sources.iter_mut().filter(|source| matches!(source.trust, Trust::Base | Trust::Keys(_))) {
            let added = self.keys_for(source.line.signed_by.as_deref());
            if !added.is_empty() {
                source.trust = self.trust(&added, source.line.signed_by.as_deref());
            }
        }
        sources.iter_mut().for_each(|source| source.line.may_expire |= self.takes_expired);
        self.added.iter_mut().for_each(|(entry, ..)| entry.may_expire |= self.takes_expired);
        self.state.sources = sources;
        for (entry, stem, at) in std::mem::take(&mut self.added) {
            let known: Vec<_> = self.state.sources.iter().map(|source| source.line.clone()).collect();
            let added = self.keys_for(entry.signed_by.as_deref());
            let source = apt::source_line(&entry, &stem, &known)
                .map(|line| Source::new(line, self.trust(&added, entry.signed_by.as_deref()), Some(&at)));
            let is_unreadable = |diagnostic: &Diagnostic| {
                (diagnostic.code == Code::KeyUnknown && added.is_empty())
                    || (diagnostic.code == Code::SignatureMissing && entry.trusted)
            };
            match source.and_then(|source| {
                if checker.probe(&self.state, &source).iter().any(is_unreadable) {
                    Err("no key for this source was seen".to_owned())
                } else {
                    Ok(source)
                }
            }) {
                Ok(source) => self.state.sources.push(source),
                Err(why) => {
                    self.is_blind = true;
                    report.push(not_followed(why, &at).help("name the source's key with `--key FILE`"));
                }
            }
        }
    }

    pub fn install(
        &mut self,
        checker: &mut Checker,
        install: &Install,
        at: &Position,
        variables: &Variables,
        report: &mut Report,
    ) -> Result<bool, Diagnostic> {
        self.settle_sources(checker, report);
        let call = Call {
            lists: &install.lists,
            allow_downgrades: install.allow_downgrades,
            allow_held_change: install.allow_held_change,
            at,
        };
        let mut diagnostic = Report::default();
        let goes_on = checker.install(&mut self.state, &call, variables, &mut diagnostic).is_some();
        for mut finding in diagnostic {
            if finding.code == Code::KeyRefused {
                // A base that has the source may also have a policy that lets it pass.
                let is_added = finding.at.as_ref().is_some_and(|at| *at != self.state.at);
                match (self.is_lenient, is_added) {
                    (true, _) => continue,
                    (false, true) if !self.has_own_policy(checker.locator)? => finding.severity = Severity::Error,
                    (false, _) => {}
                }
            }
            let may_exist = self.is_blind
                && matches!(
                    finding.code,
                    Code::PackageUnknown | Code::PackageRenamed | Code::VersionMissing | Code::Conflict
                );
            if goes_on && (may_exist || install.is_conditional) {
                let why = if may_exist { "something that was not checked may provide it" } else { lists::MAY_NOT_RUN };
                finding = finding.doubted(why);
            }
            report.push(finding);
        }
        Ok(goes_on)
    }
}

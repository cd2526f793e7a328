//! What one call of dnf, yum, microdnf or rpm asks for.

use super::action::Action;
use super::files::{Origin, origins};
use super::line::Line;
use super::walk::Walk;
use crate::ecosystems::rpm::{Request, System};
use crate::formats::shell::{Argument, Call, Certainty, Text};
use crate::model::{Address, Ecosystem};

#[rustfmt::skip]
const WITH_VALUE: &[&str] = &[
    "--enablerepo", "--disablerepo", "--repo", "--setopt", "-x", "--exclude", "--releasever", "--installroot", "-c", "--config",
    "--add-repo", "--forcearch", "-d", "-e", "--disableexcludes", "--disableplugin", "--enableplugin",
];
/// With one of these, packages are chosen by other rules than are followed here.
const NOT_FOLLOWED: &[&str] = &[
    "--disablerepo",
    "--repo",
    "-x",
    "--exclude",
    "--releasever",
    "--installroot",
    "-c",
    "--config",
    "--forcearch",
    "--disableexcludes",
];

pub enum DnfAction {
    Install(DnfInstall),
    Remove(Vec<String>),
    /// Sources of the base.
    Enable(Vec<String>),
    /// NVIDIA's repository, at this address.
    Nvidia(Address),
    /// Each as `NAME:STREAM`.
    Modules(Vec<String>),
}

pub struct DnfInstall {
    pub requests: Vec<Request>,
    /// Sources of the base, for this call alone.
    pub enables: Vec<String>,
    pub takes_weak: Option<bool>,
    /// It removes what stands in the way.
    pub may_erase: bool,
    /// It may not run, may fail without harm, or may pass over what it cannot install.
    pub is_conditional: bool,
    /// Nothing was seen that answers dnf's question whether to go on.
    pub may_prompt: bool,
}

/// The folder of one of NVIDIA's files such as `cuda-rhel8.repo`.
fn nvidias(url: &str) -> Option<Address> {
    url.rsplit_once('/').filter(|(_, file)| file.starts_with("cuda-rhel") && file.ends_with(".repo"))?.0.parse().ok()
}

impl Walk<'_> {
    /// Takes note of a file that is written to dnf's settings.
    pub fn dnf_file(&mut self, text: &Text) {
        let url = origins(text).find_map(|origin| if let Origin::Url(url) = origin { nvidias(url) } else { None });
        self.add(url.map_or(Action::Lost("this changes what dnf sees"), |url| Action::Dnf(DnfAction::Nvidia(url))));
    }

    pub fn dnf(&mut self, call: &Call) {
        let line = Line::new(call, WITH_VALUE);
        let (words, is_manager) = (line.known_words(), call.program() == Some("yum-config-manager"));
        let names = |from: usize| words.iter().skip(from).flatten().map(|own| (*own).to_owned()).collect::<Vec<_>>();
        let action = match words[..] {
            _ if is_manager || words.first() == Some(&Some("config-manager")) => {
                match line.value(&["--add-repo"]).and_then(Text::known).and_then(nvidias) {
                    Some(url) => Action::Dnf(DnfAction::Nvidia(url)),
                    None if line.has(&["--set-enabled", "--enable"]) => {
                        Action::Dnf(DnfAction::Enable(names(usize::from(!is_manager))))
                    }
                    None => Action::Lost("this changes what dnf sees"),
                }
            }
            [Some("install" | "reinstall"), ..] => return self.dnf_install(call, &line, &line.operands[1..], ""),
            [Some("groupinstall"), ..] => return self.dnf_install(call, &line, &line.operands[1..], "@"),
            [Some("group" | "groups"), Some("install"), ..] => {
                return self.dnf_install(call, &line, &line.operands[2..], "@");
            }
            [Some("module"), Some("enable" | "switch-to"), ..] if names(2).iter().all(|own| own.contains(':')) => {
                Action::Dnf(DnfAction::Modules(names(2)))
            }
            [Some("remove" | "erase"), ..] => Action::Dnf(DnfAction::Remove(names(1))),
            [Some("update" | "upgrade" | "distro-sync"), ..] => Action::Upgrade(Ecosystem::Rpm),
            [Some("module"), Some("reset" | "list"), ..] => Action::Upkeep,
            [
                Some("module" | "builddep" | "localinstall" | "swap" | "downgrade" | "versionlock" | "copr") | None,
                ..,
            ] => Action::Lost("this call of dnf is not followed"),
            _ => Action::Upkeep,
        };
        self.add(action);
    }

    fn dnf_may_prompt(&self, call: &Call, line: &Line) -> bool {
        let is_answered = line.has(&["-y", "--assumeyes"])
            || line.words().any(Text::starts_unknown)
            || call.input.is_some()
            || self.follower.seen.has_dnf_settings
            || self.follower.files.base.as_ref().is_some_and(|base| System::assumes_yes(&base.files));
        // EL8's microdnf never asks.
        !is_answered && call.program() != Some("microdnf")
    }

    fn dnf_install(&mut self, call: &Call, line: &Line, operands: &[&Argument], prefix: &str) {
        if line.has(NOT_FOLLOWED) {
            return self.add(Action::Lost("an option of this call changes which packages dnf takes"));
        }
        let mut requests = Vec::new();
        for word in operands.iter().filter(|word| word.known() != Some("")) {
            match word.known().map(|text| Request::parse(&format!("{prefix}{text}"), self.written_at(word))) {
                Some(Ok(request))
                    if request.unwanted().is_none()
                        && (!request.text.starts_with('@') || !request.text.contains(':')) =>
                {
                    requests.push(request)
                }
                Some(_) => self.add(Action::Lost("a package file or a module's profile is installed here")),
                None => self.add(Action::Unnamed),
            }
        }
        let settings: Vec<String> = line.values(&["--setopt"]).filter_map(Text::known).map(str::to_lowercase).collect();
        let setting = |name: &str| settings.iter().rev().find_map(|own| own.strip_prefix(name)?.strip_prefix('='));
        let is_on = |value: &str| ["1", "true", "yes", "on"].contains(&value);
        let is_lenient = line.has(&["--skip-broken"]) || setting("strict").is_some_and(|own| !is_on(own));
        let enables = line
            .values(&["--enablerepo"])
            .filter_map(Text::known)
            .flat_map(|all| all.split(','))
            .map(str::to_owned)
            .collect();
        let (takes_weak, is_conditional) =
            (setting("install_weak_deps").map(is_on), is_lenient || self.certainty != Certainty::Sure);
        let may_erase = line.has(&["--allowerasing"]);
        self.add(Action::Dnf(DnfAction::Install(DnfInstall {
            requests,
            enables,
            takes_weak,
            may_erase,
            is_conditional,
            may_prompt: self.dnf_may_prompt(call, line),
        })));
    }
}

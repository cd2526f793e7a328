//! Steps that change the distribution's packages behind the lock's back.

use crate::diagnostic::{Code, Diagnostic};
use crate::formats::shell::{self, Call};
use crate::model::Ecosystem;
use crate::spec;

#[rustfmt::skip]
const VERBS_OF_APT: &[&str] = &[
    "install", "reinstall", "remove", "purge", "upgrade", "dist-upgrade", "full-upgrade", "autoremove", "build-dep", "satisfy",
];
#[rustfmt::skip]
const VERBS_OF_DNF: &[&str] = &[
    "install", "reinstall", "localinstall", "groupinstall", "remove", "erase", "autoremove", "update", "upgrade", "downgrade",
    "distro-sync", "swap", "builddep",
];

/// Whose packages a call changes.
fn changed_by(call: &Call) -> Option<Ecosystem> {
    let mut words = call.arguments.iter().filter_map(|argument| argument.known());
    let mut has = |wanted: &[&str]| words.any(|word| wanted.contains(&word));
    match call.program()? {
        "apt" | "apt-get" | "aptitude" => has(VERBS_OF_APT).then_some(Ecosystem::Apt),
        "dpkg" => has(&["-i", "--install", "--unpack", "-r", "--remove", "-P", "--purge"]).then_some(Ecosystem::Apt),
        "dnf" | "yum" | "microdnf" => has(VERBS_OF_DNF).then_some(Ecosystem::Rpm),
        "rpm" => {
            // rpm's mode comes first, and other letters may follow it, as in `-ivh`. After `-q`, `-i` only asks for details.
            let modes = ["-i", "-U", "-F", "-e", "--install", "--upgrade", "--freshen", "--reinstall", "--erase"];
            let mode = words.find(|word| ["-q", "--query"].iter().chain(&modes).any(|mode| word.starts_with(mode)))?;
            modes.iter().any(|own| mode.starts_with(own)).then_some(Ecosystem::Rpm)
        }
        _ => None,
    }
}

/// A warning for each such step. With `unlocked`, the project has said that it knows.
pub fn steps_that_change_packages(environment: &spec::Environment) -> Vec<Diagnostic> {
    if super::unlocked(environment).next().is_some() {
        return Vec::new();
    }
    // Without an `rpm` key no rpm package is locked, and a step may call dnf as it likes.
    let system = if environment.rpm.is_some() { Ecosystem::Rpm } else { Ecosystem::Apt };
    let pick = |call: &Call| call.program().filter(|_| changed_by(call) == Some(system)).map(str::to_owned);
    let finding = |script: &spec::Text| {
        let program = shell::find_call(script, &pick)?;
        let message = format!("this step runs {program}, so the image will differ from the lock");
        Some(
            Diagnostic::warning(Code::StepRunsApt, message)
                .help(format!("move the packages to a list, or name those that it changes in `{system}.unlocked`"))
                .at(&script.at),
        )
    };
    environment.scripts().filter_map(finding).collect()
}

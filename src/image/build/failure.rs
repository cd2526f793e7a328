//! What the user is told while a script runs, and when it fails.

use crate::container::engine::{BuildFailure, Cause, Event};
use crate::diagnostic::{Code, Diagnostic, Position};
use crate::ecosystems::fetches;
use crate::formats::shell;
use crate::host::console;
use crate::image::plan::steps::Run;
use crate::model::{Platform, Reference, wording};
use crate::project::Target;

/// Shows each line under `--verbose`, and otherwise only the last one.
pub fn show_output(description: &str) -> impl FnMut(Event) {
    let ticker = console::ticker(description);
    move |(Event::Instruction(line) | Event::Output(line))| {
        console::detail(line);
        ticker.set_message(console::printable(&crate::model::redact(line)));
    }
}

pub fn foreign(platform: Platform) -> Diagnostic {
    let help = "build it on a machine of that platform, or install emulation (Debian's qemu-user-static) on the engine's machine; `lock` and `render` work anywhere, and so does `build --no-engine` where only files are added";
    Diagnostic::error(Code::PlatformUnsupported, format!("the engine cannot run programs for {platform}")).help(help)
}

/// What was running when a build failed, and where.
pub struct Place<'a> {
    pub target: &'a Target,
    pub description: &'a str,
    pub at: Option<&'a Position>,
    pub step: Option<&'a Run>,
    /// The image is for another processor than the engine's.
    pub is_foreign: bool,
    /// The image that it ran in.
    pub image: Option<&'a Reference>,
}

impl Place<'_> {
    pub fn explain(&self, failure: BuildFailure) -> Diagnostic {
        let Self { target, is_foreign, .. } = *self;
        let mut failed = match failure {
            BuildFailure::Engine(diagnostic) => return diagnostic,
            BuildFailure::Step(failed) => failed,
        };
        if is_foreign && failed.cause == Some(Cause::OtherProcessor) {
            return foreign(target.platform);
        }
        let line = failed.output.iter().rev().find_map(|printed| shell::failed_line(printed));
        failed.output.retain(|printed| shell::failed_line(printed).is_none());
        let script = self.step.map_or("", |step| &step.script);
        let (place, at) = (
            line.map_or(String::new(), |line| wording::at_line(script, line)),
            line.and_then(|line| self.at?.of_line(script, line)),
        );
        let entries = self.step.iter().flat_map(|step| &step.fetches).flat_map(|own| &own.entries);
        let advice = fetches::advice(&failed.output, script, &entries.map(|own| &*own.name).collect::<Vec<_>>());
        let message = format!(
            "{} failed in `{target}`{place}: {}\n{}",
            self.description,
            failed.reason,
            failed.output.join("\n")
        );
        let code = if failed.cause == Some(Cause::DiskFull) { Code::System } else { Code::StepFailed };
        let diagnostic = Diagnostic::error(code, message.trim_end()).at(&at).at(self.at);
        let is_offline = self.step.is_some_and(|step| !step.network) && failed.cause == Some(Cause::NoNetwork);
        let diagnostic = if is_offline {
            let help = "a step has no network unless it sets `network: true`, and has only what its `fetch` lists";
            diagnostic.help(advice.map_or(help.to_owned(), |advice| format!("{help}\n{advice}")))
        } else {
            diagnostic
        };
        self.image
            .iter()
            .filter(|_| code == Code::StepFailed)
            .fold(diagnostic, |own, image| own.with_shell("the last good image", image, "root"))
    }
}

//! What the user is told while a stage runs, and when it fails.

use super::Stage;
use crate::console;
use crate::diagnostic::{Code, Diagnostic};
use crate::engine::{BuildFailure, Cause, Event};
use crate::model::Platform;
use crate::project::Target;

/// Shows each line under `--verbose`, and on a terminal the last one.
pub fn show_output() -> impl FnMut(Event) {
    let ticker = console::ticker();
    move |(Event::Instruction(line) | Event::Output(line))| {
        console::detail(line);
        ticker.set_message(console::printable(line));
    }
}

pub fn foreign(platform: Platform) -> Diagnostic {
    let help = "build it on a machine of that platform, or install emulation (Debian's qemu-user-static) on the engine's machine; `lock` and `render` work anywhere, and so does `build --no-engine` where only files are added";
    Diagnostic::error(Code::PlatformUnsupported, format!("the engine cannot run programs for {platform}")).help(help)
}

impl Stage {
    pub fn failure(&self, target: &Target, failure: BuildFailure, is_foreign: bool) -> Diagnostic {
        let failed = match failure {
            BuildFailure::Engine(diagnostic) => return diagnostic,
            BuildFailure::Step(failed) => failed,
        };
        if is_foreign && failed.cause == Some(Cause::OtherProcessor) {
            return foreign(target.platform);
        }
        let message =
            format!("{} failed in `{target}`: {}\n{}", self.description, failed.reason, failed.output.join("\n"));
        let code = if failed.cause == Some(Cause::DiskFull) { Code::System } else { Code::StepFailed };
        let diagnostic = Diagnostic::error(code, message.trim_end()).at(&self.at);
        let is_offline = self.run().is_some_and(|step| !step.network) && failed.cause == Some(Cause::NoNetwork);
        if is_offline { diagnostic.help("a step has no network unless it sets `network: true`") } else { diagnostic }
    }
}

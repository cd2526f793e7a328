//! The evaluator as a whole, in a world of which nothing is known.

mod activation;
mod against_bash;
mod doubts;
mod filters;

use super::eval::{Dialect, Shell};
use super::text::{Status, Text};
use super::world::{Call, Certainty, FileTest, Gap, Outcome, Place, Site, World, Write};
use crate::model::{Platform, Variables, wording};

/// Notes what is asked of it. Programs are expected to succeed, but for `ask`.
#[derive(Default)]
struct Log(Vec<String>);

impl World for Log {
    fn platform(&self) -> Platform {
        Platform::HOST
    }

    fn test(&mut self, _: &str, _: FileTest) -> Option<bool> {
        None
    }

    fn read(&mut self, _: &str) -> Text {
        Text::unknown()
    }

    fn write(&mut self, write: &Write) {
        self.0.push(format!("{} < {}", write.path, write.text));
    }

    fn run(&mut self, call: &Call) -> Outcome {
        if call.program() == Some("ask") {
            return Outcome { status: Status::Unknown, output: Text::unknown() };
        }
        let certainty = match call.site.certainty {
            Certainty::Sure => "",
            Certainty::MayFail => "try ",
            Certainty::MayNotRun => "maybe ",
        };
        let words = wording::join([call.name].into_iter().chain(call.arguments).map(|word| &word.text), " ");
        let line = format!("{certainty}{words}");
        if self.0.last() != Some(&line) {
            self.0.push(line);
        }
        Outcome { status: Status::Presumed, output: Text::unknown() }
    }

    fn gap(&mut self, gap: Gap, _: &Site) {
        self.0.push(format!("gap: {gap}"));
    }
}

fn events(script: &str) -> Vec<String> {
    let mut log = Log::default();
    Shell::new(&mut log, Dialect::Bash, &Variables::new(), Text::from("/")).run(&Place::whole("script", script));
    log.0
}

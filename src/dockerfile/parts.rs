//! A `RUN` cut into the parts that may be taken out of it, and what is left as a step's script.

use std::ops::Range;

use crate::formats::shell;

pub struct Parts {
    pub ranges: Vec<Range<usize>>,
    shape: Shape,
}

enum Shape {
    /// Pipelines that end at the first failure: joined by `&&`, or under `set -e`.
    Strict,
    /// Pipelines on lines of their own or joined by `;`, which go on past a failure.
    Lenient,
    /// Anything else, as one part.
    Whole { goes_on: bool },
}

impl Parts {
    pub fn of(script: &str) -> Self {
        let pipelines = shell::pipelines(script);
        let (is_plain, pipelines) = (pipelines.is_some(), pipelines.unwrap_or_default());
        let ends = [0].into_iter().chain(pipelines.iter().map(|range| range.end));
        let starts = pipelines.iter().map(|range| range.start).chain([script.len()]);
        let gaps: Option<Vec<&str>> = ends.zip(starts).map(|(end, start)| script.get(end..start)).collect();
        let joined_by = |joints: &[&str]| {
            is_plain && gaps.as_ref().is_some_and(|gaps| gaps.iter().all(|gap| joints.contains(&gap.trim())))
        };
        let stops = script.trim_start().starts_with("set -e");
        let shape = if stops && joined_by(&["", "&&", ";"]) {
            Shape::Strict
        } else if joined_by(&["", ";"]) {
            Shape::Lenient
        } else if joined_by(&["", "&&"]) {
            Shape::Strict
        } else {
            let shape = Shape::Whole { goes_on: !stops && script.trim().contains([';', '\n']) };
            return Self { ranges: std::iter::once(0..script.len()).collect(), shape };
        };
        Self { ranges: pipelines, shape }
    }

    pub fn is_chain(&self) -> bool {
        !matches!(self.shape, Shape::Whole { .. })
    }

    /// A step stops at the first command that fails, and a `RUN` only where it says so.
    pub fn as_step(&self, kept: &[&str]) -> String {
        match self.shape {
            Shape::Lenient if kept.len() > 1 => format!("set +e; {}", kept.join("; ")),
            Shape::Whole { goes_on: true } => format!("set +e; {}", kept.concat()),
            _ => kept.join(" && "),
        }
    }
}

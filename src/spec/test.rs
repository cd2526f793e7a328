//! The `tests` key.

use std::sync::Arc;
use std::time::Duration;

use super::{Root, schema};
use crate::diagnostic::{Diagnostic, Position, SourceFile};
use crate::formats::yaml::de::Spanned;
use crate::formats::yaml::invalid;
use crate::model::Line;

#[derive(Clone, Debug)]
pub struct Test {
    pub name: Option<Line>,
    pub kind: TestKind,
    pub gpu: bool,
    pub network: bool,
    pub timeout: Option<Duration>,
    pub at: Position,
}

#[derive(Clone, Debug)]
pub enum TestKind {
    Script { script: String, stdout: Option<String> },
    Bats(Arc<SourceFile>),
    Structure(Arc<SourceFile>),
}

impl Test {
    pub(super) fn check(root: &Root, Spanned { value: keys, at }: Spanned<schema::Test>) -> Result<Self, Diagnostic> {
        let kind = match (keys.run, keys.bats, keys.structure_test) {
            _ if keys.timeout == Some(0) => return Err(invalid("a test's `timeout` must be at least one second", &at)),
            (Some(script), None, None) => TestKind::Script { script, stdout: keys.stdout },
            (None, Some(_), None) | (None, None, Some(_)) if keys.stdout.is_some() => {
                return Err(invalid("`stdout` belongs to a `run` test", &at));
            }
            (None, Some(file), None) => TestKind::Bats(root.read(&file, &file.at)?),
            (None, None, Some(file)) => TestKind::Structure(root.read(&file, &file.at)?),
            _ => return Err(invalid("a test needs one of `run`, `bats` and `structure-test`", &at)),
        };
        let timeout = keys.timeout.map(|seconds| Duration::from_secs(seconds.into()));
        Ok(Self { name: keys.name, kind, gpu: keys.gpu, network: keys.network, timeout, at })
    }
}

//! Smoke tests: those that follow from the lock, and the project's own.

mod bats;
mod built_in;
pub mod copied;
mod cuda;
mod fit;
pub mod junit;
mod structure;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::cache::Cache;
use crate::cache::records;
use crate::container::engine::{Container, ContainerSpec, Engine, Exec, Image, Output};
use crate::diagnostic::{Code, Diagnostic, Position, SourceFile};
use crate::ecosystems::system;
use crate::formats::shell;
use crate::host::{console, parallel};
use crate::image::plan::Plan;
use crate::image::preflight::Import;
use crate::model::{Gpus, Sha256, redact, wording};
use crate::spec::{self, Root, TestKind};
pub use built_in::{Expect, of_inventory};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
/// Where a test's own files are put, and the empty folder that it runs in.
const FILES: &str = "/tmp/pinforge-files";
const WORKDIR: &str = "/tmp/pinforge-test";
/// The exit code with which a built-in test says that it cannot run, as in Automake.
const CANNOT_RUN: i64 = 77;
const AT_ONCE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Failed,
    Skipped,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub name: String,
    pub status: Status,
    /// Why it failed or was skipped.
    pub detail: String,
    pub seconds: f64,
    #[serde(skip)]
    pub at: Option<Position>,
}

impl Outcome {
    fn new(name: &str, status: Status, detail: impl Into<String>) -> Self {
        Self { name: redact(name), status, detail: redact(&detail.into()), seconds: 0.0, at: None }
    }

    fn judged(name: &str, verdict: Result<(), String>) -> Self {
        verdict.map_or_else(|why| Self::new(name, Status::Failed, why), |()| Self::new(name, Status::Passed, ""))
    }

    pub fn failure(&self, image: impl std::fmt::Display) -> Option<Diagnostic> {
        let message = || format!("the test `{}` failed in `{image}`\n{}", self.name, self.detail);
        (self.status == Status::Failed).then(|| Diagnostic::error(Code::TestFailed, message()).at(&self.at))
    }
}

/// A path below [`FILES`], and its bytes.
type File = (String, Vec<u8>);

#[derive(Debug)]
pub struct Test {
    name: String,
    kind: Kind,
    files: Vec<File>,
    gpu: bool,
    /// `None` for the engine's default one.
    network: Option<String>,
    timeout: Duration,
    at: Option<Position>,
}

#[derive(Debug)]
enum Kind {
    /// It changes nothing outside its folder, so all such tests can run side by side in one container.
    BuiltIn(String, Expect),
    Script(String, Expect),
    Bats(String),
    Structure(Box<structure::File>),
}

impl Test {
    fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self {
            name: name.into(),
            kind,
            files: Vec::new(),
            gpu: false,
            network: Some("none".to_owned()),
            timeout: DEFAULT_TIMEOUT,
            at: None,
        }
    }

    fn built_in(name: impl Into<String>, script: impl Into<String>, expect: Expect) -> Self {
        Self::new(name, Kind::BuiltIn(script.into(), expect))
    }

    /// A bats file, or else a container-structure-test file. `root` is the folder that the project starts at.
    pub fn of_file(file: &Arc<SourceFile>, is_bats: bool, root: &Path, trusted: bool) -> Result<Self> {
        if is_bats {
            let (name, files) = bats::files(file, root)?;
            return Ok(Self { files, ..Self::new(&file.name, Kind::Bats(name)) });
        }
        Ok(Self::new(&file.name, Kind::Structure(Box::new(structure::File::read(file, trusted)?))))
    }

    pub fn on_network(self, name: Option<&String>) -> Self {
        Self { network: name.cloned().or(self.network.clone()), ..self }
    }

    fn declared(root: &Root, spec: &spec::Test, trusted: bool) -> Result<Self> {
        let test = match &spec.kind {
            TestKind::Bats(file) => Self::of_file(file, true, &root.0, trusted)?,
            TestKind::Structure(file) => Self::of_file(file, false, &root.0, trusted)?,
            TestKind::Script { script, stdout } => Self::new(
                wording::headline(script),
                Kind::Script(script.clone(), stdout.clone().map_or(Expect::Success, Expect::Holds)),
            ),
        };
        Ok(Self {
            name: spec.name.as_ref().map_or(test.name.clone(), ToString::to_string),
            gpu: spec.gpu,
            network: if spec.network { None } else { test.network.clone() },
            timeout: spec.timeout.unwrap_or(DEFAULT_TIMEOUT),
            at: Some(spec.at.clone()),
            ..test
        })
    }

    /// A hash of all that decides the outcomes of these tests in one image. It names no place on this machine.
    fn digest(tests: &[Self]) -> Sha256 {
        let deciding = |test: &Self| {
            let Self { name, kind, files, gpu, network, timeout, at: _ } = test;
            let files: Vec<_> = files.iter().map(|(name, bytes)| (name, Sha256::of(bytes))).collect();
            Sha256::of_value(&(name, format!("{kind:?}"), files, gpu, network, timeout))
        };
        Sha256::of_value(&tests.iter().map(deciding).collect::<Vec<_>>())
    }

    /// A hash of every test of a plan's image, for which no package is read. Which modules are imported follows from
    /// the lock, which is in the image, and from `python.imports`.
    pub fn digest_of_all(root: &Root, plan: &Plan, trusted: bool) -> Result<Sha256> {
        let imports: Vec<_> = plan.target.environment.venvs.iter().map(|venv| &venv.spec.imports).collect();
        Ok(Sha256::of_value(&(Self::digest(&Self::all(root, plan, &[], &[], trusted)?), imports)))
    }

    /// Every test of a plan's image. `of_base` comes from [`copied::files_of_base`].
    pub fn all(root: &Root, plan: &Plan, imports: &[Import], of_base: &[String], trusted: bool) -> Result<Vec<Self>> {
        let mut tests = Vec::new();
        let locked = &plan.locked;
        let unlocked = plan
            .target
            .lineage()
            .iter()
            .flat_map(|one| system::unlocked(&one.environment))
            .map(ToString::to_string)
            .collect();
        let lineage = plan.target.lineage();
        let replaced = lineage.iter().flat_map(|one| &one.environment.venvs).flat_map(|venv| &venv.spec.unlocked);
        tests.extend(of_inventory(
            &locked.inventory,
            unlocked,
            &replaced.map(|name| crate::ecosystems::python::normal_name(name)).collect(),
        ));
        tests.extend(locked.inventory.pythons.iter().map(|python| fit::test(plan, locked, python)));
        tests.extend(imports.iter().map(|import| built_in::import(import, import.position(plan))));
        // A framework that only comes along is imported too.
        let more: Vec<Test> = cuda::tests(&locked.layout)
            .into_iter()
            .filter(|new| !tests.iter().any(|old: &Test| old.name == new.name))
            .collect();
        tests.extend(more);
        tests.extend(copied::tests(plan, of_base)?);
        for spec in &plan.target.environment.tests {
            tests.push(Self::declared(root, spec, trusted)?);
        }
        Ok(tests)
    }
}

pub struct Runner<'a> {
    engine: &'a Engine,
    image: &'a Image,
    require_gpu: bool,
    /// Why there is no GPU, once a container has been refused one.
    no_gpu: OnceLock<String>,
}

impl<'a> Runner<'a> {
    pub fn new(engine: &'a Engine, image: &'a Image, require_gpu: bool) -> Self {
        Self { engine, image, require_gpu, no_gpu: OnceLock::new() }
    }

    /// Runs the tests, but with `reuse` not those that have passed on this very image. Says whether any ran now.
    pub fn run(&self, tests: &[Test], cache: &Cache, reuse: bool) -> Result<(Vec<Outcome>, bool)> {
        let shares = |test: &Test| matches!(test.kind, Kind::BuiltIn(..));
        let batches: Vec<&[Test]> = tests.chunk_by(|a, b| shares(a) && shares(b) && a.gpu == b.gpu).collect();
        let results = parallel::map(&batches, AT_ONCE, |batch| {
            let key = records::TestOutcomes { image_id: &self.image.id, tests: Test::digest(batch) };
            if reuse && let Some(Some(recorded)) = cache.recall(&key) {
                return Ok((recorded, false));
            }
            let outcomes = self.batch(batch)?;
            // A test that lacked a GPU has not been done, and there may be one next time.
            let lacked_gpu = batch.iter().any(|test| test.gpu) && self.no_gpu.get().is_some();
            let is_done = !lacked_gpu && outcomes.iter().all(|outcome| outcome.status != Status::Failed);
            cache.record(&key, &is_done.then_some(&outcomes))?;
            Ok((outcomes, !lacked_gpu || self.require_gpu))
        });
        let (outcomes, ran): (Vec<Vec<Outcome>>, Vec<bool>) = results.into_iter().collect::<Result<_>>()?;
        Ok((outcomes.concat(), ran.contains(&true)))
    }

    fn batch(&self, tests: &[Test]) -> Result<Vec<Outcome>> {
        let Some(first) = tests.first() else { return Ok(Vec::new()) };
        let spec = ContainerSpec {
            image: self.image.id.clone(),
            network: first.network.clone(),
            gpus: first.gpu.then_some(Gpus::All),
            prepare: format!("mkdir -p /tmp && mkdir -m 777 {WORKDIR}"),
            ..ContainerSpec::default()
        };
        let (running, numbered) = (Mutex::new(None), tests.iter().enumerate().collect::<Vec<_>>());
        let container = || match &mut *running.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(container) => Ok(Arc::clone(container)),
            none => Ok(none.insert(Arc::new(self.start(&spec, tests)?)).clone()),
        };
        let outcomes = parallel::map(&numbered, parallel::cores().min(AT_ONCE), |(number, test)| {
            let (started, _shown) = (Instant::now(), console::ticker(&format!("testing: {}", test.name)));
            let mut results = match self
                .one(test, *number, &spec, container)
                .map_err(anyhow::Error::downcast::<Diagnostic>)
            {
                Ok(results) => results,
                Err(Ok(refusal)) if refusal.code == Code::NoGpu => {
                    self.no_gpu.get_or_init(|| refusal.message.clone());
                    match self.require_gpu {
                        true => vec![Outcome::new(
                            &test.name,
                            Status::Failed,
                            format!("--require-gpu is set, and {}", refusal.message),
                        )],
                        false => {
                            vec![Outcome::new(&test.name, Status::Skipped, "it needs a GPU, and the engine has none")]
                        }
                    }
                }
                Err(Ok(refusal)) if refusal.code == Code::GpuRefused => {
                    let why = wording::join([&refusal.message].into_iter().chain(&refusal.help), "\n");
                    vec![Outcome::new(&test.name, Status::Failed, why)]
                }
                Err(other) => return Err(other.map_or_else(|error| error, Into::into)),
            };
            let seconds = started.elapsed().as_secs_f64() / results.len().max(1) as f64;
            results
                .iter_mut()
                .for_each(|outcome| (outcome.seconds, outcome.at) = (seconds, outcome.at.take().or(test.at.clone())));
            Ok(results)
        });
        Ok(outcomes.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }

    /// A container with the files of these tests.
    fn start(&self, spec: &ContainerSpec, tests: &[Test]) -> Result<Container<'a>> {
        let container = self.engine.start(spec)?;
        let files: BTreeSet<&File> = tests.iter().flat_map(|test| &test.files).collect();
        let files: Vec<File> = files.iter().map(|(name, bytes)| (format!("{FILES}/{name}"), bytes.clone())).collect();
        if !files.is_empty() {
            container.upload(&files)?;
        }
        Ok(container)
    }

    /// `number` is its place among the tests that share `container`, which the first of them starts.
    fn one(
        &self,
        test: &Test,
        number: usize,
        spec: &ContainerSpec,
        container: impl Fn() -> Result<Arc<Container<'a>>>,
    ) -> Result<Vec<Outcome>> {
        if test.gpu
            && let Some(why) = self.no_gpu.get()
        {
            return Err(Diagnostic::error(Code::NoGpu, why).into());
        }
        let script = match &test.kind {
            Kind::Structure(file) => return file.run(self.engine, self.image, spec, test.timeout),
            Kind::Bats(name) => bats::script(&format!("{FILES}/{name}")),
            Kind::BuiltIn(script, _) => format!("mkdir {number}\ncd {number}\n{script}"),
            Kind::Script(script, _) => shell::traced(script),
        };
        let exec =
            Exec { user: self.image.config.user.clone(), workdir: Some(WORKDIR.to_owned()), ..Exec::script(&script) };
        let mut output = container()?.run(&exec, test.timeout)?;
        if let Kind::Script(script, _) = &test.kind
            && let Some((before, last)) = output.stderr.trim_end().rsplit_once('\n')
            && let Some(line) = shell::failed_line(last)
        {
            output.stderr.truncate(before.len());
            let verdict = ended_with(&output, 0, test.timeout)
                .map_err(|how| format!("it failed{}: {how}", wording::at_line(script, line)));
            let at = test.at.as_ref().and_then(|at| at.of_line(script, line));
            return Ok(vec![Outcome { at, ..Outcome::judged(&test.name, verdict) }]);
        }
        Ok(match &test.kind {
            Kind::BuiltIn(..) if output.code == Some(CANNOT_RUN) => {
                vec![Outcome::new(&test.name, Status::Skipped, output.stdout.trim())]
            }
            Kind::BuiltIn(_, expect) | Kind::Script(_, expect) => {
                vec![Outcome::judged(
                    &test.name,
                    ended_with(&output, 0, test.timeout).and_then(|()| expect.judge(&output.stdout)),
                )]
            }
            _ => bats::outcomes(&test.name, &output, ended_with(&output, 0, test.timeout)),
        })
    }
}

fn last_lines(output: &str) -> String {
    let lines: Vec<&str> = output.trim().lines().collect();
    wording::join(
        lines[lines.len().saturating_sub(15)..].iter().map(|line| line.chars().take(300).collect::<String>()),
        "\n",
    )
}

/// Fails with what the command printed last, unless it ended in time and with `code`.
fn ended_with(output: &Output, code: i64, limit: Duration) -> Result<(), String> {
    let how = match output.code {
        Some(actual) if actual == code => return Ok(()),
        Some(actual) => format!("it ended with exit code {actual}"),
        None => format!("it ran past its time limit of {}", wording::count(limit.as_secs() as usize, "second")),
    };
    Err(wording::join(
        [how, last_lines(&output.stdout), last_lines(&output.stderr)].iter().filter(|part| !part.is_empty()),
        "\n",
    ))
}

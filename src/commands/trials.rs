//! Runs a job or a command in the images of locks that are only tried, and keeps the results until the search has ended.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};

use super::run::Container;
use super::{Context, Findings};
use crate::cache::records;
use crate::ci::job::{self, Job};
use crate::container::engine::Image;
use crate::diagnostic::{Blame, Code, Report};
use crate::formats::shell;
use crate::host::{console, git_files};
use crate::image::build::{Builder, Options};
use crate::image::plan::Plan;
use crate::image::render::Templates;
use crate::lock::between::{Between, Judge, Steps, Verdict};
use crate::lock::{self, Lock};
use crate::model::{Reference, Sha256, redact, wording};
use crate::project::{self, Project, Target};

/// As for `git bisect run`.
const CANNOT_TELL: i64 = 125;
const NO_TIME_LIMIT: Duration = Duration::from_secs(365 * 24 * 3600);
const LINES_KEPT: usize = 30;

/// What must pass.
pub enum Check {
    Job(String),
    Command(Vec<String>),
}

impl std::fmt::Display for Check {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Job(name) => write!(f, "the job `{name}`"),
            Self::Command(_) => f.write_str("the command"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Exit(i64),
    NotBuilt,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    pub ending: Ending,
    /// Its last lines.
    pub output: String,
}

impl Trial {
    pub fn passes(&self) -> bool {
        self.ending == Ending::Exit(0)
    }

    /// How it has ended, with its output on the lines below.
    pub fn account(&self) -> String {
        format!("{}\n{}", self.ending, self.output).trim_end().to_owned()
    }
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Exit(0) => f.write_str("it passes"),
            Self::Exit(code) => write!(f, "it ends with exit code {code}"),
            Self::NotBuilt => f.write_str("the image cannot be built"),
        }
    }
}

/// Which endings count as the failure that is sought. Any other one but a pass tells nothing.
#[derive(Clone, Copy, PartialEq)]
pub enum Sought {
    FailingCommand,
    FailingBuild,
    AnyFailure,
}

impl Sought {
    pub fn verdict(self, trial: &Trial) -> Verdict {
        match (self, trial.ending) {
            (_, Ending::Exit(0)) | (Self::FailingBuild, Ending::Exit(_)) => Verdict::Passes,
            (Self::FailingCommand, Ending::NotBuilt | Ending::Exit(CANNOT_TELL)) => Verdict::Unknown,
            _ => Verdict::Fails,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Journal {
    /// The size and time of each file that was there at the start, and that no try has changed.
    files: BTreeMap<PathBuf, (u64, i64, i64)>,
    /// By the hash of the lock.
    trials: HashMap<Sha256, Trial>,
    /// What names the images that were only tried.
    images: Vec<Sha256>,
}

fn stamp(root: &Path, file: &Path) -> Option<(u64, i64, i64)> {
    root.join(file).symlink_metadata().ok().map(|own| (own.len(), own.mtime(), own.mtime_nsec()))
}

/// What becomes of the images of a try.
#[derive(Clone, Copy, PartialEq)]
pub enum Images {
    /// They are those of the project's own lock.
    Kept,
    /// Later tries share their layers.
    UntilTheEnd,
    UntilTheNextTry,
}

pub struct Trials<'a> {
    context: &'a Context,
    project: &'a Project,
    pub target: Target,
    pub check: &'a Check,
    container: &'a Container,
    key: String,
    journal: Journal,
    last_images: Vec<Sha256>,
    /// How many this process has run.
    pub count: usize,
}

impl<'a> Trials<'a> {
    /// A command runs in `environment`, and a job in its own unless that is given.
    pub fn new(
        context: &'a Context,
        project: &'a Project,
        check: &'a Check,
        environment: Option<&str>,
        container: &'a Container,
    ) -> Result<Self> {
        let (name, words) = match check {
            Check::Job(name) => {
                let job = Job::of_spec(project, name, &[])?;
                let own = if let Some(job::Place::Environment(name)) = job.place { Some(name) } else { None };
                (own, format!("job {name} {:?}", job::values(&job.env).collect::<Vec<_>>()))
            }
            Check::Command(words) => (None, wording::join(words.iter().map(|word| shell::quote(word)), " ")),
        };
        let name = environment.map(str::to_owned).or(name).map_or_else(super::run::only_environment, Ok)?;
        let (target, root, options) = (project.target(&name, context.platform())?, &project.root.0, &container.options);
        let key =
            format!("{target} {words} {:?} {:?} {}", options.gpus, options.network, std::env::current_dir()?.display());
        context.engine.get()?;

        let mut journal: Journal =
            context.fetcher.cache.recall(&records::Journal { project: root, check: &key }).unwrap_or_default();
        if journal.trials.is_empty() || journal.files.iter().any(|(file, then)| stamp(root, file) != Some(*then)) {
            let files = git_files::below(root, root)?.into_keys().filter(|file| file != Path::new(lock::FILE_NAME));
            journal = Journal {
                files: files.filter_map(|file| stamp(root, &file).map(|own| (file, own))).collect(),
                images: journal.images,
                ..Journal::default()
            };
        } else {
            console::status(
                "Resuming",
                format!("a search that has tried {}", wording::count(journal.trials.len(), "lock")),
            );
        }
        Ok(Self { context, project, target, check, container, key, journal, last_images: Vec::new(), count: 0 })
    }

    /// The environments that the image is made of.
    pub fn targets(&self) -> Vec<Target> {
        project::with_needed(std::slice::from_ref(&self.target))
    }

    /// What has become of an earlier try of `lock`, or else of a new one.
    pub fn of(&mut self, lock: &Lock, label: &str, images: Images) -> Result<Trial> {
        match self.journal.trials.get(&Sha256::of(lock.to_text()?)) {
            Some(known) => Ok(known.clone()),
            None => self.anew(lock, label, images),
        }
    }

    pub fn anew(&mut self, lock: &Lock, label: &str, images: Images) -> Result<Trial> {
        let started = Instant::now();
        self.count += 1;
        let trial = match console::quietly(&format!("building {label}"), || self.build(lock, images)) {
            Ok((plan, image)) => self.run(&plan, &image)?,
            Err(error) => Trial { ending: Ending::NotBuilt, output: last_lines(&fault_of_the_image(error)?) },
        };
        console::status(
            &format!("Try {}", self.count),
            format!("{label}: {} ({:.1} s)", trial.ending, started.elapsed().as_secs_f32()),
        );
        trial.output.lines().for_each(console::detail);
        self.journal.trials.insert(Sha256::of(lock.to_text()?), trial.clone());
        self.journal.files.retain(|file, then| stamp(&self.project.root.0, file) == Some(*then));
        self.save().map(|()| trial)
    }

    fn save(&self) -> Result<()> {
        self.context
            .fetcher
            .cache
            .record(&records::Journal { project: &self.project.root.0, check: &self.key }, &self.journal)
    }

    fn build(&mut self, lock: &Lock, images: Images) -> Result<(std::sync::Arc<Plan>, Image)> {
        let (context, project) = (self.context, self.project);
        let plan = Plan::of_all(project, lock, &context.fetcher, std::slice::from_ref(&self.target))?
            .pop()
            .context("there is no plan")?;
        let templates = Templates::load(project)?;
        let builder = Builder::new(project, context.locator(), &templates, Options::default());
        let built = builder.for_checkout(&mut builder.graph()?, &plan);
        let new = if images == Images::Kept { Vec::new() } else { builder.new_images() };
        self.journal.images.extend(new.clone());
        let old =
            std::mem::replace(&mut self.last_images, if images == Images::UntilTheNextTry { new } else { Vec::new() });
        if built.is_ok() && builder.new_images().is_empty() {
            // This try runs in an image of the last one.
            self.last_images = old;
        } else {
            self.remove(&old);
        }
        self.save()?;
        Ok((plan, built?))
    }

    fn remove(&mut self, images: &[Sha256]) {
        let Ok(engine) = self.context.engine.get() else { return };
        let gone: Vec<&Sha256> = images.iter().rev().filter(|hash| engine.untag(&Reference::layer(hash))).collect();
        self.journal.images.retain(|hash| !gone.contains(&hash));
    }

    fn run(&self, plan: &Plan, image: &Image) -> Result<Trial> {
        let (built, root, mut findings) =
            ((image, Some((plan, self.project))), &self.project.root.0, Findings::default());
        let (session, exec);
        match self.check {
            Check::Command(words) => {
                session = self.container.start_in(self.context, built, root, Default::default(), &mut findings)?;
                exec = session.command(words.clone(), &fs_err::canonicalize(".")?, []);
            }
            Check::Job(name) => {
                let job = Job::of_spec(self.project, name, &[])?;
                let job::Steps::Script(script, arguments) = &job.steps else {
                    anyhow::bail!("the job `{name}` is no script")
                };
                session = self.container.start_in(self.context, built, root, job.options.clone(), &mut findings)?;
                let mut report = Report::default();
                let settings = job.settings(&session, &job::Settings::new(), &mut report)?;
                report.or_fail()?;
                exec = session.command(job::script_words(script, arguments), root, job::values(&settings));
            }
        }
        let _shown = console::ticker(&format!("running {}", self.check));
        // One stream keeps the lines in their order, and a shell tells of a program that is missing.
        let argv =
            [&["/bin/sh", "-c", "exec 2>&1; exec \"$@\"", "pinforge"].map(str::to_owned), &exec.argv[..]].concat();
        let output = session.container.run(&crate::container::engine::Exec { argv, ..exec }, NO_TIME_LIMIT)?;
        Ok(Trial { ending: Ending::Exit(output.code.unwrap_or(CANNOT_TELL)), output: last_lines(&output.stdout) })
    }

    /// The search has an answer, so the next one starts anew.
    pub fn finish(mut self) -> Result<()> {
        self.journal.trials.clear();
        self.save()
    }
}

impl Drop for Trials<'_> {
    fn drop(&mut self) {
        self.remove(&self.journal.images.clone());
        if let Err(error) = self.save() {
            console::detail(format!("{error:#}"));
        }
    }
}

/// What keeps an image from being built. An outage says nothing of the lock, and ends the search.
fn fault_of_the_image(error: anyhow::Error) -> Result<String> {
    let mut report = Report::default();
    report.fail(&error);
    let is_the_locks = |code: Code| code.blame() == Blame::Project || code == Code::LockedFileGone;
    if report.iter().any(|own| own.is_error() && is_the_locks(own.code)) {
        Ok(wording::join(&*report, "\n"))
    } else {
        Err(error)
    }
}

fn last_lines(output: &str) -> String {
    let lines: Vec<&str> = output.trim_end().lines().collect();
    let kept =
        lines[lines.len().saturating_sub(LINES_KEPT)..].iter().map(|line| line.chars().take(300).collect::<String>());
    console::printable(&redact(&wording::join(kept, "\n")))
}

/// Judges the locks between two.
pub struct Tries<'t, 'a> {
    pub trials: &'t mut Trials<'a>,
    pub between: &'t Between,
    pub sought: Sought,
}

impl Tries<'_, '_> {
    fn label(&self, steps: &Steps) -> String {
        let changes = self.between.changes(steps);
        match changes.len() {
            0 => "no change".to_owned(),
            1..=3 => wording::join(
                changes.iter().map(|own| format!("{} {}", own.name, own.after.as_deref().unwrap_or("removed"))),
                ", ",
            ),
            count => format!("{count} of {} changes", self.between.changes(&self.between.order.all()).len()),
        }
    }

    pub fn trial(&mut self, steps: &Steps) -> Result<Trial> {
        let label = self.label(steps);
        self.trials.of(&self.between.lock(steps), &label, Images::UntilTheNextTry)
    }
}

impl Judge for Tries<'_, '_> {
    fn verdict(&mut self, steps: &Steps) -> Result<Verdict> {
        Ok(self.sought.verdict(&self.trial(steps)?))
    }

    fn verdict_anew(&mut self, steps: &Steps) -> Result<Verdict> {
        let label = self.label(steps);
        Ok(self.sought.verdict(&self.trials.anew(&self.between.lock(steps), &label, Images::UntilTheNextTry)?))
    }
}

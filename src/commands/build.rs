//! From targets to tested, tagged and pushed images.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::Result;

use super::lock::{self, Keep};
use super::{Context, Findings, publish};
use crate::cache::records;
use crate::container::engine::Image;
use crate::diagnostic::{Diagnostic, Report};
use crate::host::{console, parallel};
use crate::image::build as building;
use crate::image::build::push::EarlyUploads;
use crate::image::build::{Builder, Graph, Node};
use crate::image::plan::Plan;
use crate::image::preflight::{self, Import};
use crate::image::render::Templates;
use crate::image::smoke::{Outcome, Runner, Status, Test, copied};
use crate::lock::Lock;
use crate::model::{ImageRecord, LayerSize, Reference, Sha256, wording};
use crate::project::{self, Project, Target};

#[derive(Clone, Copy, Default)]
pub struct Testing {
    pub require_gpu: bool,
    pub trust_tests: bool,
}

pub struct Request<'a> {
    pub environments: &'a [String],
    pub tags: &'a [String],
    pub push: bool,
    pub archive: Option<&'a std::path::Path>,
    pub no_engine: bool,
    /// Whether an image that its registry has under a name made of its inputs is left alone.
    pub reuse: bool,
    pub pipeline: Pipeline,
}

/// How images are built and tested.
pub struct Pipeline {
    pub options: building::Options,
    pub testing: Testing,
    pub jobs: usize,
    /// Whether results that were recorded for the very same image and tests count.
    pub reuse: bool,
}

/// What became of one image.
#[derive(Default)]
pub struct Built {
    pub label: String,
    pub target: Option<Target>,
    pub id: Option<String>,
    /// The image at the bottom, unless that is bootstrapped.
    pub base: Option<ImageRecord>,
    /// Of the manifest or index that its names have in their registries, once it is pushed.
    pub digest: Option<Sha256>,
    pub tags: Vec<Reference>,
    pub outcomes: Vec<Outcome>,
    pub failures: Report,
    pub seconds: u64,
    /// From the bottom.
    pub layers: Vec<LayerSize>,
}

impl Built {
    pub(super) fn of(target: &Target) -> Self {
        Self { label: target.to_string(), target: Some(target.clone()), ..Self::default() }
    }

    /// Takes the error that has kept it from being built.
    pub(super) fn blame(&mut self, report: &Report) {
        let errors = report.iter().filter(|diagnostic| diagnostic.is_error());
        self.failures.extend(errors.min_by_key(|error| !error.targets.contains(&self.label)).cloned());
    }

    /// The image's size, and its largest layers.
    pub(super) fn show_layers(&self) {
        const SHOWN: usize = 8;
        let total = |layers: &[LayerSize]| layers.iter().filter_map(|layer| layer.size).sum::<u64>();
        let beside = if self.layers.iter().all(|layer| layer.size.is_some()) { "" } else { " beside the base" };
        console::status("Built", format!("{}: {}{beside}", self.label, console::bytes(total(&self.layers))));
        let alike = self.layers.chunk_by(|a, b| a.description == b.description);
        let mut rows: Vec<_> = alike
            .map(|same| (total(same), wording::headline(&same[0].description)))
            .filter(|(size, _)| *size > 0)
            .collect();
        rows.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
        if rows.len() > SHOWN + 1 {
            let rest = rows.split_off(SHOWN);
            rows.push((rest.iter().map(|(size, _)| size).sum(), format!("{} smaller layers", rest.len())));
        }
        rows.iter().for_each(|(size, what)| console::status("", format!("{:>10}  {what}", console::bytes(*size))));
    }

    /// `explain` may add to the finding for a test that has failed.
    pub(super) fn record(
        &mut self,
        (outcomes, ran_now): (Vec<Outcome>, bool),
        explain: &dyn Fn(&Outcome, Diagnostic) -> Diagnostic,
    ) {
        for outcome in &outcomes {
            match outcome.status {
                Status::Passed if ran_now => console::status("Passed", &outcome.name),
                Status::Passed => {}
                Status::Failed => console::status("Failed", &outcome.name),
                Status::Skipped => console::status("Skipped", format!("{}: {}", outcome.name, outcome.detail)),
            }
        }
        self.failures
            .extend(outcomes.iter().filter_map(|outcome| Some(explain(outcome, outcome.failure(&self.label)?))));
        self.outcomes = outcomes;
        console::status(
            "Tested",
            format!("{}: {}{}", self.label, self.counts(), if ran_now { "" } else { ", as recorded for this image" }),
        );
    }

    pub fn counts(&self) -> String {
        let count = |(status, word)| match self.outcomes.iter().filter(|outcome| outcome.status == status).count() {
            0 => None,
            count => Some(format!("{count} {word}")),
        };
        wording::join(
            [(Status::Passed, "passed"), (Status::Failed, "failed"), (Status::Skipped, "skipped")]
                .into_iter()
                .filter_map(count),
            ", ",
        )
    }
}

pub fn build(context: &Context, request: &Request, findings: &mut Findings) -> Result<Vec<Built>> {
    let (project, targets) = context.select_public(request.environments)?;
    let names = publish::Names::new(context, request, &project, &targets, findings)?;
    let (mut all, mut missing) = (Vec::new(), Vec::new());
    for target in targets {
        match if request.reuse { names.in_registry(context, &target)? } else { None } {
            Some(tags) => all.push(Built { tags, ..Built::of(&target) }),
            None => missing.push(target),
        }
    }
    if missing.is_empty() && !all.is_empty() {
        return Ok(all);
    }
    let destinations = if request.push && !context.fetcher.settings.offline {
        names.first_of_each(&missing)?
    } else {
        Default::default()
    };
    all.extend(EarlyUploads::during(&context.fetcher, destinations, |uploads| {
        let options =
            building::Options { early_uploads: request.push.then_some(uploads), ..request.pipeline.options.clone() };
        if request.no_engine {
            return publish::without_engine(context, &names, options, &missing, findings);
        }
        let mut built = Pipeline { options, ..request.pipeline }.run(context, &project, &missing, findings)?;
        publish::from_engine(context, &names, &mut built).map(|()| built)
    })?);
    Ok(all)
}

/// A plan in whose files no error was found.
pub(super) struct CheckedPlan {
    pub plan: Arc<Plan>,
    /// What its image is asked to import.
    imports: Vec<Import>,
}

/// Locks, and reads the files of each target. Returns the plans of those without an error, and fails if there are none.
/// `fetch` may bring a plan's files before they are read.
pub(super) fn checked_plans(
    context: &Context,
    project: &Project,
    targets: &[Target],
    findings: &mut Findings,
    fetch: &mut dyn FnMut(&Arc<Plan>) -> Result<()>,
) -> Result<(Lock, Vec<CheckedPlan>)> {
    let (lock, sound) = lock_some(context, project, targets, findings)?;
    let (deep, mut plans) = (preflight::Context { locator: context.locator(), project, lock: &lock }, Vec::new());
    for plan in lock::plans_of(context, project, &lock, &sound, findings)? {
        let (verdict, report) = match fetch(&plan) {
            Ok(()) => super::check::deeply(deep, &plan, true),
            Err(error) => super::check::unread(deep, &plan, &error),
        };
        if findings.are_tolerated(report) {
            plans.push(CheckedPlan { plan, imports: verdict.imports });
        }
    }
    if plans.is_empty() {
        findings.take(Report::default())?;
    }
    // A note asks for no action, and `check` shows it.
    findings.drop_notes();
    findings.flush();
    Ok((lock, plans))
}

/// What is needed to build and test one image.
struct Work {
    last: Arc<Node>,
    checkout_key: Option<Sha256>,
    tests: Vec<Test>,
    imports: Vec<Import>,
}

impl Pipeline {
    /// Goes on past a target that fails, also one that cannot be locked.
    pub(super) fn run(
        &self,
        context: &Context,
        project: &Project,
        targets: &[Target],
        findings: &mut Findings,
    ) -> Result<Vec<Built>> {
        let templates = Templates::load(project)?;
        let builder = Builder::new(project, context.locator(), &templates, self.options.clone());
        let mut graph = builder.graph()?;
        let (builder, is_over) = (&builder, &AtomicBool::new(false));
        std::thread::scope(|scope| {
            let mut is_first = true;
            let mut fetch = |plan: &Arc<Plan>| {
                // What the files tell is worth knowing even where no engine answers.
                let Ok(_) = context.engine.get() else { return Ok(()) };
                let (last, early) = (graph.of(plan)?, graph.of(plan)?);
                if std::mem::take(&mut is_first) {
                    // Errors are only logged: the build repeats this work and reports them.
                    let is_wanted = || !is_over.load(Ordering::Relaxed);
                    scope.spawn(move || {
                        builder.preload(&early, &is_wanted).inspect_err(|error| console::detail(format!("{error:#}")))
                    });
                }
                builder.fetch(&last)
            };
            let built = checked_plans(context, project, targets, findings, &mut fetch).and_then(|(lock, plans)| {
                let deep = preflight::Context { locator: context.locator(), project, lock: &lock };
                self.build_each(context, deep, (builder, &mut graph), targets, plans, &findings.report)
            });
            is_over.store(true, Ordering::Relaxed);
            built
        })
    }

    /// `report` has the errors of the targets that have no plan.
    fn build_each(
        &self,
        context: &Context,
        deep: preflight::Context,
        (builder, graph): (&Builder, &mut Graph),
        targets: &[Target],
        plans: Vec<CheckedPlan>,
        report: &Report,
    ) -> Result<Vec<Built>> {
        let prepare = |CheckedPlan { plan, imports }| {
            let of_base = copied::files_of_base(deep.locator, &plan)?;
            let tests = Test::all(&deep.project.root, &plan, &imports, &of_base, self.testing.trust_tests)?;
            Ok(Work { last: graph.of(&plan)?, checkout_key: graph.checkout_key(&plan)?, tests, imports })
        };
        let work = plans.into_iter().map(prepare).collect::<Result<Vec<_>>>()?;
        let engine = context.engine.get()?;
        Ok(parallel::map(targets, self.jobs, |target| {
            let (started, mut built) = (Instant::now(), Built::of(target));
            let Some(Work { last, checkout_key, tests, imports }) =
                work.iter().find(|work| work.last.plan.target == *target)
            else {
                built.blame(report);
                return built;
            };
            let explain = |outcome: &Outcome, failure| {
                let failure = match imports.iter().find(|import| import.test_name() == outcome.name) {
                    Some(import) => preflight::causes::explain(deep, &last.plan, import, failure),
                    None => match copied::copy_of(&last.plan, &outcome.name) {
                        Some(copy) => super::lacking::explain(deep, &last.plan, copy, &outcome.detail, failure),
                        None => failure,
                    },
                };
                failure.with_shell("the image", last.name(), "image")
            };
            let result = builder.build(last).and_then(|(image, is_new)| {
                builder.note_for_checkout(checkout_key.as_ref(), &last.plan, &last.key, &image)?;
                let cache = &context.fetcher.cache;
                built.record(
                    Runner::new(engine, &image, self.testing.require_gpu).run(tests, cache, self.reuse)?,
                    &explain,
                );
                built.layers =
                    cache.remember(&records::LayerSizes { image_id: &image.id }, || Ok(engine.history(&image.id)?))?;
                (built.id, built.base) = (Some(image.id), last.plan.locked.entry.base.image.clone());
                if is_new && built.failures.is_empty() {
                    built.show_layers();
                }
                Ok(())
            });
            result.unwrap_or_else(|error| built.failures.fail(&error));
            Built { seconds: started.elapsed().as_secs(), ..built }
        }))
    }
}

/// Locks the targets that have no errors, and returns those too. Fails if there are none.
fn lock_some(
    context: &Context,
    project: &Project,
    targets: &[Target],
    findings: &mut Findings,
) -> Result<(Lock, Vec<Target>)> {
    let error = match lock::current(context, project, targets, Keep::InFile, findings) {
        Ok(lock) => return Ok((lock, targets.to_vec())),
        Err(error) => error,
    };
    let is_blamed = |target: &Target| {
        findings
            .report
            .iter()
            .any(|one| one.is_error() && (one.targets.is_empty() || one.targets.contains(&target.to_string())))
    };
    let sound: Vec<Target> = targets
        .iter()
        .filter(|target| !project::with_needed(std::slice::from_ref(target)).iter().any(is_blamed))
        .cloned()
        .collect();
    if sound.is_empty() || sound.len() == targets.len() {
        return Err(error);
    }
    Ok((lock::current(context, project, &sound, Keep::InFile, &mut Findings::default())?, sound))
}

/// The image of the one cell that `name` selects, built if it must be. It is neither tested nor tagged, and is for use
/// with the checkout mounted: only a change to what an editable package's build has used is a reason to build.
pub(super) fn image(
    context: &Context,
    project: &Project,
    name: &str,
    findings: &mut Findings,
) -> Result<(Arc<Plan>, Image)> {
    let target = project.target(name, context.platform())?;
    let plan = lock::plans(context, project, &[target], Keep::InFile, findings)?.remove(0);
    // What the project has allowed need not be said before every command.
    findings.drop_notes();
    findings.flush();
    let templates = Templates::load(project)?;
    let builder = Builder::new(project, context.locator(), &templates, building::Options::default());
    let image = builder.for_checkout(&mut builder.graph()?, &plan)?;
    Ok((plan, image))
}

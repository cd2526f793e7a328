//! Resolving, with the packages that tell what they need only when their build runs. That happens in the image.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};

use super::Context;
use crate::cache::records;
use crate::container::engine::{ContainerSpec, Exec};
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::python::source::{FilesUsed, Location, OBSERVERS, Probed, Source, SourceRequest};
use crate::ecosystems::python::{Requests, Venv, normal_name};
use crate::host::console;
use crate::image::build::{Builder, Node, Options};
use crate::image::plan::Plan;
use crate::image::render::{self, Templates};
use crate::lock::resolve::{self, Answer, Mode, Resolution};
use crate::lock::{self, Lock, Locked};
use crate::model::{Content, Files, Sha256, limits, wording};
use crate::project::{self, Project, Target};

const TIME_LIMIT: Duration = Duration::from_secs(900);
const FOLDER: &str = "/tmp/pinforge-probe";

/// A source whose build must be asked.
struct Question<'a> {
    target: Target,
    /// Its Python's place in the environment.
    python: usize,
    source: &'a Source,
}

/// What data/probes/metadata.py prints.
#[derive(Serialize, Deserialize)]
struct Reply {
    metadata: Probed,
    used: FilesUsed,
}

/// Each source whose needs are not known yet. A folder's files are not locked, so its needs never are for good.
fn questions<'a>(lock: &'a Lock, targets: &[Target]) -> Vec<Question<'a>> {
    let mut all = Vec::new();
    for target in project::with_needed(targets) {
        let venvs = lock.get(&target).into_iter().flat_map(|locked| &locked.venvs);
        for (python, (requests, venv)) in target.environment.venvs.iter().zip(venvs).enumerate() {
            let is_computed = |source: &&Source| {
                let request = requests.requirements.sources.iter().find(|own| own.location == source.location);
                source.requires.is_none() || request.is_some_and(SourceRequest::is_computed)
            };
            all.extend(venv.sources.iter().filter(is_computed).map(|source| Question {
                target: target.clone(),
                python,
                source,
            }));
        }
    }
    all
}

/// `check` builds nothing, so it only says what it could not know.
pub(super) fn resolve(context: &Context, project: &Project, old: &Lock, targets: &[Target], mode: &Mode) -> Resolution {
    let (mut answers, mut rounds) = (Vec::<Answer>::new(), 0);
    loop {
        let mut resolution = resolve::resolve_with(project, context.locator(), old, targets, mode, &answers);
        if resolution.report.has_errors() {
            return resolution;
        }
        rounds += 1;
        let (mut findings, mut news) = (Vec::new(), None);
        for question in questions(&resolution.lock, targets) {
            let (Question { target, python, source }, is_new) = (&question, question.source.requires.is_none());
            let requests = &target.environment.venvs[*python];
            let venv = resolution.lock.get(target).map(|locked| &locked.venvs[*python]);
            let at = venv.map_or(&requests.spec.at, |venv| requests.position_of_root(venv, &source.name));
            let may_run = || !matches!(mode, Mode::Check { .. }) && (is_new || context.engine.get().is_ok());
            let reply = match rounds > limits::INCLUDES {
                true => Err(Diagnostic::exceeded("too many packages are built from source").into()),
                false => ask(context, project, &resolution.lock, &question, &may_run),
            };
            match reply {
                Ok(Some(probed)) if probed.agrees_with(source) => {
                    let asked = requests.requirements.sources.iter().filter(|own| own.location == source.location);
                    findings.extend(asked.flat_map(|request| probed.unknown_extras(request)));
                }
                Ok(Some(probed)) => {
                    news = Some(Answer {
                        entry: lock::key(target),
                        python: *python,
                        location: source.location.clone(),
                        probed,
                    });
                    break;
                }
                Ok(None) => {
                    let again = if is_new { "" } else { " again" };
                    let message =
                        format!("what {} needs is not checked{again}, since only its build tells", source.location);
                    let finding = if is_new {
                        Diagnostic::warning(Code::NotFollowed, message)
                    } else {
                        Diagnostic::note(Code::NotFollowed, message)
                    };
                    findings
                        .push(finding.help("`pinforge lock` asks it inside the image, which takes an engine").at(at));
                }
                Err(error) => {
                    let mut failure = Diagnostic::from(&error).at(at);
                    failure.message += &format!(
                        "\nonly the build of {} tells what it needs, and that runs in the image",
                        source.location
                    );
                    findings.push(failure);
                    break;
                }
            }
        }
        let Some(new) = news else {
            resolution.report.extend(findings);
            return resolution;
        };
        answers.retain(|old| (&old.entry, old.python, &old.location) != (&new.entry, new.python, &new.location));
        answers.push(new);
    }
}

/// A Python's packages as they were before `source` told what it needs to run.
fn before_answer(requests: &Requests, venv: &Venv, source: &Source) -> Venv {
    let mut venv = venv.clone();
    let for_build: HashSet<String> = source.build_requires.iter().map(|line| normal_name(line)).collect();
    for own in venv.sources.iter_mut().filter(|own| own.location == source.location) {
        own.needs.retain(|need| for_build.contains(&**need));
    }
    let roots = requests.roots(&venv).into_iter().map(|(name, ..)| name).chain([source.name.to_string()]);
    let with_needs =
        |root: String| venv.closure(&root).into_iter().map(str::to_owned).chain([root.clone()]).collect::<Vec<_>>();
    let kept: HashSet<String> = roots.flat_map(with_needs).collect();
    venv.wheels.retain(|wheel| kept.contains(&*wheel.name));
    venv
}

/// What a source's build says beside the other locked wheels. `None` if it would have to run, and may not.
fn ask(
    context: &Context,
    project: &Project,
    lock: &Lock,
    question: &Question,
    may_run: &dyn Fn() -> bool,
) -> Result<Option<Probed>> {
    let (Question { target, python, source }, fetcher) = (question, &context.fetcher);
    let (mut entry, mut lock) = (Locked::clone(lock.entry(target)?), lock.clone());
    entry.venvs[*python] = before_answer(&target.environment.venvs[*python], &entry.venvs[*python], source);
    let program = entry.venvs[*python].installation().program;
    lock.insert(Arc::new(entry));

    let plan =
        Plan::of_all(project, &lock, fetcher, std::slice::from_ref(target))?.pop().context("there is no plan")?;
    let mut builds = plan.operations.iter().filter_map(|operation| operation.action.builds());
    let files = builds.find(|builds| builds.number == python + 1).and_then(|builds| builds.files_of(&source.name));
    let files = files.context("the plan does not build the source")?;
    let templates = Templates::load(project)?;
    let builder = Builder::new(project, context.locator(), &templates, Options::default());
    let last = builder.graph()?.of(&plan)?;
    let is_a_build = |node: &&Arc<Node>| {
        node.plan.target == *target && node.operations().iter().any(|own| own.action.builds().is_some())
    };
    let before = last
        .chain()
        .filter(is_a_build)
        .last()
        .and_then(|node| node.parent.as_ref())
        .context("the plan builds nothing")?;

    let variables = plan.locked.layout.build_variables().into_iter();
    let variables = variables.filter(|(name, _)| !plan.locked.variables.all.is_set(name));
    let variables: Vec<String> = variables.map(|(name, value)| format!("{name}={value}")).collect();
    let is_folder = matches!(&source.location, Location::Local { path, .. } if project.root.0.join(path).is_dir());
    let key = records::ComputedMetadata {
        image: &before.key,
        interpreter: &program,
        build_variables: &variables,
        location: &source.location.to_string(),
        project: is_folder.then_some(&project.root.0),
        archive: (!is_folder).then_some(files),
    };
    let known = fetcher.cache.recall::<(Reply, Sha256)>(&key);
    if let Some((reply, _)) = known.filter(|(reply, then)| !is_folder || reply.used.fingerprint(files) == *then) {
        return Ok(Some(reply.metadata));
    }
    if !may_run() {
        return Ok(None);
    }
    let (image, _) = builder.build(before)?;
    console::status("Asking", format!("{} what it needs, in the image", source.location));
    let argv = [
        &program,
        "-E",
        "-s",
        "-B",
        &format!("{FOLDER}/metadata.py"),
        &format!("{FOLDER}/code"),
        source.location.subdirectory().unwrap_or("."),
    ];
    let exec = Exec { argv: argv.map(str::to_owned).into(), env: variables.clone(), ..Exec::default() };
    let reply = run(context, &plan, image.id, files, &exec)?.map_err(|said| {
        Diagnostic::error(Code::StepFailed, format!("{} cannot be prepared\n{said}", source.location))
            .help("if its setup.py imports a package, such as torch, add that to the requirements")
    })?;
    fetcher.cache.record(&key, &(&reply, reply.used.fingerprint(files)))?;
    Ok(Some(reply.metadata))
}

/// The reply of data/probes/metadata.py for a source's `files`, or else its last words.
fn run(context: &Context, plan: &Plan, image: String, files: &Files, exec: &Exec) -> Result<Result<Reply, String>> {
    let programs = OBSERVERS.iter().chain(&[("metadata.py", include_str!("../../data/probes/metadata.py"))]);
    let mut all: Files = programs.map(|(name, text)| ((*name).to_owned(), Content::text((*text).to_owned()))).collect();
    all.extend(files.iter().map(|(path, content)| (format!("code/{path}"), content.clone())));
    let needed: HashSet<&Sha256> = files.values().flat_map(Content::downloads).collect();
    let (fetched, scratch) =
        (plan.fetch(&context.fetcher, &|sha256| needed.contains(sha256))?, context.fetcher.cache.scratch()?);
    let (network, prepare) = (Some("none".to_owned()), format!("mkdir -p {FOLDER}"));
    let container =
        context.engine.get()?.start(&ContainerSpec { image, network, prepare, ..ContainerSpec::default() })?;
    let named = all.iter().map(|(name, content)| (name.clone(), content));
    container.unpack(FOLDER, |out| render::write_files(out, named, &fetched, scratch.path()))?;
    let output = container.run(exec, TIME_LIMIT)?;
    if output.code != Some(0) {
        // pip follows the build's own output with advice of its own.
        let own = output.stderr.rsplit_once("[end of output]").map_or(&*output.stderr, |(own, _)| own);
        let lines: Vec<&str> = own.trim().lines().collect();
        return Ok(Err(wording::join(&lines[lines.len().saturating_sub(12)..], "\n")));
    }
    Ok(Ok(serde_json::from_slice(
        &container
            .read(&format!("{FOLDER}/reply.json"), limits::METADATA_BYTES)?
            .context("the build has left no reply")?,
    )?))
}

//! A target as a graph of stages, which `render` prints and `build` runs.

mod copy;
mod dockerignore;
mod downloads;
mod failure;
mod source;
mod stage;

use std::sync::Arc;

use anyhow::Result;

use crate::cuda::Layout;
use crate::diagnostic::Diagnostic;
use crate::ecosystems::apt::{self, image_sources};
use crate::ecosystems::{Install, conda, python, tools};
use crate::fetch::Fetcher;
use crate::fetch::settings::Settings;
use crate::lock::inventory::{self, ImageVariables, Inventory};
use crate::lock::{self, Lock, Locked};
use crate::model::{Content, Ecosystem, ImageRecord, Sha256, Variables, wording};
use crate::project::{self, Project, Target};
use crate::spec::{self, BaseSpec, CopyFrom};
pub use copy::RENDERED;
pub use downloads::Fetched;
pub use failure::{foreign, show_output};
use stage::Draft;
pub use stage::{Action, Finish, Installs, Parent, Run, Stage, Step};

/// The name of every plan's last stage.
pub const LAST_STAGE: &str = "image";
/// The name of the stage on which Python packages are built from source.
pub const BEFORE_BUILDS: &str = "variables";

pub struct Plan {
    pub target: Target,
    /// `None` under `--no-lock`, which leaves the choice of versions to apt and pip.
    pub locked: Option<Known>,
    /// Never empty. Each is the parent of the next.
    pub stages: Vec<Stage>,
    pub user: Option<String>,
}

/// What a lock tells of an image.
pub struct Known {
    pub entry: Arc<Locked>,
    pub inventory: Inventory,
    pub layout: Layout,
    /// Where its packages come from.
    pub sources: Vec<apt::Source>,
    pub variables: ImageVariables,
}

impl Plan {
    /// The plans of `targets`, in order. The fetcher brings the activation scripts of locked conda packages.
    pub fn of_all(project: &Project, lock: Option<(&Lock, &Fetcher)>, targets: &[Target]) -> Result<Vec<Arc<Self>>> {
        let mut made: Vec<Arc<Self>> = Vec::new();
        for target in project::with_needed(targets) {
            let locked =
                lock.map(|(lock, fetcher)| Known::of(project, fetcher, &target, lock.entry(&target)?)).transpose()?;
            let plan = Planner { project, target: &target, locked: locked.as_ref(), made: &made }.stages();
            let (stages, user) = plan?;
            made.push(Arc::new(Self { target, locked, stages, user }));
        }
        Ok(targets.iter().filter_map(|target| made.iter().find(|plan| plan.target == *target).cloned()).collect())
    }

    /// Of its last stage.
    pub fn key(&self) -> Option<&Sha256> {
        self.stages.last().map(|stage| &stage.key)
    }

    pub fn parent(&self) -> Option<&Arc<Plan>> {
        if let Parent::Environment(parent) = &self.stages.first()?.parent { Some(parent) } else { None }
    }

    /// All the plans that it starts from or copies from and then itself, each after those that it needs.
    pub fn with_needs(self: &Arc<Self>) -> Vec<&Arc<Plan>> {
        fn add<'a>(plan: &'a Arc<Plan>, all: &mut Vec<&'a Arc<Plan>>) {
            if !all.iter().any(|known| known.target == plan.target) {
                plan.parent()
                    .into_iter()
                    .chain(plan.stages.iter().filter_map(Stage::copied))
                    .for_each(|needed| add(needed, all));
                all.push(plan);
            }
        }
        let mut all = Vec::new();
        add(self, &mut all);
        all
    }

    /// A stage's build arguments. On a Debian machine, the image's apt uses the machine's mirror. The host brings the
    /// packages, so only the stage that writes the sources needs to know.
    pub fn mirrors(&self, stage: &Stage, settings: &Settings) -> Variables {
        match (&self.locked, &stage.action.script) {
            (Some(locked), Some(script)) if script.name == image_sources::SCRIPT => {
                let variables = image_sources::variables(&locked.sources);
                let mirror = |source: &apt::Source| {
                    let argument = image_sources::argument(variables.get(&*source.line.name)?);
                    Some((argument, settings.machine_mirror(&source.line.url)?.to_string()))
                };
                locked.sources.iter().filter_map(mirror).collect()
            }
            _ => Variables::new(),
        }
    }

    pub fn base_image(&self) -> Option<&ImageRecord> {
        self.locked.as_ref()?.entry.base.image.as_ref()
    }
}

impl Known {
    fn of(project: &Project, fetcher: &Fetcher, target: &Target, entry: &Arc<Locked>) -> Result<Self> {
        let variables = inventory::image_variables(fetcher, target, entry, &project.tables)?;
        let inventory = Inventory::of_locked(entry);
        let layout = inventory::layout(target, entry, &inventory, &project.tables);
        Ok(Self {
            sources: target.sources(&entry.base)?.apt().to_vec(),
            entry: entry.clone(),
            inventory,
            layout,
            variables,
        })
    }
}

struct Planner<'a> {
    project: &'a Project,
    target: &'a Target,
    locked: Option<&'a Known>,
    made: &'a [Arc<Plan>],
}

impl Planner<'_> {
    fn plan_of(&self, name: &str) -> Result<Arc<Plan>, Diagnostic> {
        let wanted = self.target.referenced(name);
        let plan = self.made.iter().find(|plan| Some(&plan.target) == wanted.as_ref());
        plan.cloned().ok_or_else(|| Diagnostic::exceeded("environments build on each other without end"))
    }

    /// The stages, and the image's user.
    fn stages(&self) -> Result<(Vec<Stage>, Option<String>)> {
        let environment = &self.target.environment;
        let mut layers = self.locked.iter().flat_map(|locked| &locked.entry.system.apt().layers);
        let (parent, mut base) = self.start(&mut layers)?;
        let parent_plan = if let Parent::Environment(plan) = &parent { Some(plan) } else { None };
        let user_below = match (parent_plan, self.locked) {
            (Some(parent), _) => parent.user.clone(),
            (None, locked) => locked.map(|locked| locked.entry.base.user.clone()).filter(|user| !user.is_empty()),
        };
        // Without a lock, an image's user is not known.
        base.action.as_root =
            user_below.is_some() || (self.locked.is_none() && matches!(environment.base.value, BaseSpec::Image(_)));
        let user = environment.user.as_ref().map(ToString::to_string).or(user_below);

        let mut drafts = vec![("base".to_owned(), base)];
        let mut sources = self.sources()?;
        self.installs(layers, &mut sources, &mut drafts);
        // Where no step needs them they go into the last layer, since some engines take seconds for each.
        if !environment.steps.is_empty() {
            drafts.extend(sources.take().map(|install| ("sources".to_owned(), install.into())));
        }
        let first_own = drafts.len();
        let builds = self.source_builds()?;
        // A stage sets its variables after its script has run, so the builds need one before them that does.
        drafts.extend((!builds.is_empty()).then(|| {
            (BEFORE_BUILDS.to_owned(), Draft { description: "the variables".to_owned(), ..Draft::default() })
        }));
        drafts.extend(builds);
        for (number, step) in (1..).zip(&environment.steps) {
            drafts.push((format!("step-{number}"), self.step(number, step)?));
        }
        drafts.push((LAST_STAGE.to_owned(), self.finish(sources, user.clone())?));
        let action = &mut drafts[first_own].1.action;
        action.variables = self.variables(parent_plan.map(|plan| &**plan));
        action.workdir = environment.workdir.clone();

        let image = self.locked.and_then(|locked| locked.entry.base.image.as_ref()).map(|image| &image.id);
        let named = if let (Parent::Image(reference), None) = (&parent, image) { Some(reference) } else { None };
        let key = |below: Option<&Sha256>| {
            Sha256::of_value(&(self.target.platform, self.locked.is_some(), image, named, below))
        };
        let last = parent_plan.and_then(|plan| plan.stages.last());
        let mut keys = (key(last.map(|stage| &stage.key)), key(last.map(|stage| &stage.mounted_key)));
        let mut parent = Some(parent);
        let place = |(name, draft): (String, Draft)| {
            let stage = draft.on(name, parent.take().unwrap_or(Parent::Previous), &keys);
            keys = (stage.key.clone(), stage.mounted_key.clone());
            stage
        };
        Ok((drafts.into_iter().map(place).collect(), user))
    }

    fn variables(&self, parent: Option<&Plan>) -> Vec<(String, String)> {
        if let Some(locked) = self.locked {
            return locked.variables.added.clone();
        }
        let requested = |target| inventory::requested_layout(target, &self.project.tables);
        let below = parent.map(|parent| requested(&parent.target));
        inventory::added_variables(self.target, None, [].into(), &requested(self.target), below.as_ref())
    }

    /// A locked bootstrap takes the first of `layers`.
    fn start<'l>(&self, layers: &mut impl Iterator<Item = &'l apt::Layer>) -> Result<(Parent, Draft), Diagnostic> {
        let mut draft = Draft { description: "the base".to_owned(), ..Draft::default() };
        let parent = match (&self.target.environment.base.value, self.locked) {
            (BaseSpec::Environment(name), _) => Parent::Environment(self.plan_of(name)?),
            (BaseSpec::Image(reference), locked) => Parent::Image(
                locked
                    .and_then(|locked| locked.entry.base.image.as_ref())
                    .map_or(reference.clone(), ImageRecord::pinned),
            ),
            (BaseSpec::Bootstrap(release), locked) => match locked.zip(layers.next()) {
                Some((locked, layer)) => {
                    let install = apt::install::bootstrap(layer, &locked.sources, self.target.platform);
                    (draft.action.bootstrap, draft.inputs) = (Some(install.script), install.files);
                    Parent::Scratch
                }
                None => Parent::Image(release.image()),
            },
        };
        Ok((parent, draft))
    }

    fn sources(&self) -> Result<Option<Install>, Diagnostic> {
        let environment = &self.target.environment;
        let written = match self.locked {
            Some(locked) => image_sources::locked(
                &locked.sources,
                &locked.entry.lineage().iter().flat_map(|one| one.system.apt().keys.clone()).collect(),
            ),
            None => {
                let release = if let BaseSpec::Bootstrap(release) = self.target.lineage()[0].environment.base.value {
                    Some(release)
                } else {
                    None
                };
                image_sources::unlocked(&environment.system.apt().sources, release, self.target.platform)?
            }
        };
        Ok(image_sources::install(&written, self.locked.is_some()))
    }

    /// Each ecosystem's stages. Locked packages need no `sources`, so a change of mirror leaves their layers alone.
    fn installs<'l>(
        &self,
        layers: impl Iterator<Item = &'l apt::Layer>,
        sources: &mut Option<Install>,
        drafts: &mut Vec<(String, Draft)>,
    ) {
        let (target, environment) = (self.target, &self.target.environment);
        let mut add =
            |name: String, installs, install: Install| drafts.push((name, Draft { installs, ..install.into() }));
        match self.locked {
            Some(locked) => {
                let has_certificates =
                    locked.entry.base.system.as_ref().is_some_and(|base| base.has("ca-certificates"));
                let of_base = usize::from(matches!(environment.base.value, BaseSpec::Bootstrap(_)));
                (1..).zip(layers).for_each(|(number, layer)| {
                    add(
                        format!("packages-{number}"),
                        Installs::Packages(of_base + number - 1),
                        apt::install::layer(number, layer, &locked.sources, has_certificates),
                    )
                });
            }
            None => {
                sources.take().into_iter().for_each(|install| add("sources".to_owned(), Installs::Nothing, install));
                (1..).zip(target.environment.system.apt().lists(target.platform)).for_each(|(number, list)| {
                    add(
                        format!("packages-{number}"),
                        Installs::Nothing,
                        apt::install::list(number, list, &environment.apt),
                    )
                });
            }
        }
        for (number, requests) in (1..).zip(&environment.prefixes) {
            let install =
                match self.locked.and_then(|locked| Some((&locked.entry, locked.entry.prefixes.get(number - 1)?))) {
                    Some((_, prefix)) if prefix.packages.is_empty() => continue,
                    Some((entry, prefix)) => {
                        conda::install(number, requests, &prefix.packages, &entry.in_prefix(&prefix.folder))
                    }
                    None => conda::install_unlocked(
                        number,
                        requests,
                        environment.venvs.iter().any(|venv| venv.prefix.as_ref() == Some(&requests.prefix)),
                    ),
                };
            add(format!("conda-{number}"), Installs::Prefix(number - 1), install);
        }
        for (number, requests) in (1..).zip(&environment.venvs) {
            let install =
                python::install(number, requests, self.locked.and_then(|locked| locked.entry.venvs.get(number - 1)));
            install
                .into_iter()
                .for_each(|install| add(format!("python-{number}"), Installs::Wheels(number - 1), install));
        }
        if !environment.tools.is_empty() {
            let is_listed = || {
                target
                    .environment
                    .system
                    .apt()
                    .lists(target.platform)
                    .flat_map(|list| list.requests.iter())
                    .any(|request| &*request.name == "ca-certificates")
            };
            let has_certificates =
                self.locked.map_or_else(is_listed, |locked| locked.inventory.has(Ecosystem::Apt, "ca-certificates"));
            add("tools".to_owned(), Installs::Tools, tools::install(&target.tools(), has_certificates));
        }
    }

    fn step(&self, number: usize, step: &spec::Step) -> Result<Draft> {
        let mut draft = Draft::default();
        match step {
            spec::Step::Run(spec::Run { script, network, env, caches, secrets }) => {
                (draft.description, draft.at) =
                    (format!("the step `{}`", wording::headline(script)), Some(script.at.clone()));
                let (env, caches, secrets) = (env.clone(), caches.clone(), secrets.clone());
                draft.run(
                    &number.to_string(),
                    Run { script: script.trim_end().to_owned(), file: None, env, network: *network, caches, secrets },
                );
            }
            spec::Step::Copy(spec::Copy { from, dest, at }) => {
                (draft.description, draft.at) = (format!("the copy to {dest}"), Some(at.clone()));
                let (from, src) = match from {
                    CopyFrom::Environment { name, path } => (Some(self.plan_of(name)?), path.to_string()),
                    CopyFrom::Project(path) => {
                        (None, copy::add(&self.project.root, path, at, &format!("files/{number}"), &mut draft.inputs)?)
                    }
                };
                draft.action.step = Some(Step::Copy { from, src, dest: dest.clone() });
            }
        }
        Ok(draft)
    }

    fn finish(&self, sources: Option<Install>, user: Option<String>) -> Result<Draft> {
        let environment = &self.target.environment;
        let mut draft = Draft {
            description: "the image's settings".to_owned(),
            ..sources.map_or_else(Draft::default, Draft::from)
        };
        if let Some(Known { entry, layout, .. }) = self.locked {
            draft.inputs.insert(format!("etc/{}", lock::FILE_NAME), Content::text(Lock::slice(entry).to_text()?));
            draft.inputs.insert("etc/build-env.sh".to_owned(), Content::text(layout.build_env()));
            draft.inputs.insert("etc/bazelrc".to_owned(), Content::text(layout.bazelrc()));
            layout
                .gathering_script()
                .into_iter()
                .for_each(|script| draft.run("gather-cuda", Run { script, ..Run::default() }));
        }
        draft.action.finish = Some(Finish {
            labels: environment.labels.clone(),
            user,
            entrypoint: environment.entrypoint.clone(),
            cmd: environment.cmd.clone(),
        });
        Ok(draft)
    }
}

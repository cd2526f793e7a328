//! An environment with its requests read, and tied to the environments that it builds on.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::select::one_of;
use crate::cuda::Tables;
use crate::diagnostic::{Code, Diagnostic, Position, Report};
use crate::ecosystems::base::Record;
use crate::ecosystems::{conda, python, system, tools};
use crate::formats::yaml::invalid;
use crate::model::{Number, Platform, Provider, distinct, limits, slug};
use crate::spec::{self, BaseSpec, Root};

pub struct Environment {
    declared: spec::Environment,
    /// What its stages are called inside another environment's Dockerfile. No other environment has the same.
    pub slug: String,
    /// `<environment>[/<cell>]`, which no other environment has.
    pub folder: PathBuf,
    pub system: system::Requests,
    pub prefixes: Vec<conda::Requests>,
    pub venvs: Vec<python::Requests>,
    /// The newest CUDA that its driver runs, if it is meant for a GPU.
    pub driver_cuda: Option<Number>,
    /// The environments that it starts from or copies from, by what the spec calls them.
    needs: Vec<(String, Arc<Environment>)>,
}

impl Environment {
    /// An environment whose packages have been solved already, so that it can be planned and its files read.
    pub fn of_solved(
        declared: spec::Environment,
        system: system::Requests,
        prefixes: Vec<conda::Requests>,
        venvs: Vec<python::Requests>,
    ) -> Self {
        Self {
            declared,
            slug: String::new(),
            folder: PathBuf::new(),
            system,
            prefixes,
            venvs,
            driver_cuda: None,
            needs: Vec::new(),
        }
    }
}

impl std::ops::Deref for Environment {
    type Target = spec::Environment;

    fn deref(&self) -> &spec::Environment {
        &self.declared
    }
}

impl std::borrow::Borrow<spec::Environment> for Environment {
    fn borrow(&self) -> &spec::Environment {
        self
    }
}

/// An environment's cell on one platform: what is locked, rendered and built as one image.
#[derive(Clone)]
pub struct Target {
    pub environment: Arc<Environment>,
    pub platform: Platform,
}

impl Target {
    /// The target that a `base` or `copy` of this one names.
    pub fn referenced(&self, name: &str) -> Option<Self> {
        let (_, environment) = self.environment.needs.iter().find(|(known, _)| known == name)?;
        Some(Self { environment: environment.clone(), platform: self.platform })
    }

    pub fn needs(&self) -> impl Iterator<Item = Self> {
        self.environment
            .needs
            .iter()
            .map(|(_, environment)| Self { environment: environment.clone(), platform: self.platform })
    }

    /// The environment that it starts from.
    pub fn parent(&self) -> Option<Self> {
        if let BaseSpec::Environment(name) = &self.environment.base.value { self.referenced(name) } else { None }
    }

    /// The environments that its image is made of, from the bottom to itself.
    pub fn lineage(&self) -> Vec<Self> {
        let mut all: Vec<Self> = std::iter::successors(Some(self.clone()), Self::parent).collect();
        all.reverse();
        all
    }

    pub fn tools(&self) -> Vec<tools::File<'_>> {
        tools::files(&self.environment.tools, self.platform)
    }

    /// Those of the base, and then the ones that each environment of its lineage declares.
    pub fn sources(&self, base: &Record) -> Result<system::Sources, Diagnostic> {
        let below = match self.parent() {
            Some(parent) => parent.sources(base)?.inherited(),
            None => system::Sources::of_base(base)?,
        };
        below.with_declared(&self.environment.system, base, self.platform)
    }
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        (&self.environment.id, self.platform) == (&other.environment.id, other.platform)
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", self.environment.id)?;
        if self.environment.platforms.len() > 1 { write!(f, " ({})", self.platform) } else { Ok(()) }
    }
}

/// Each environment after those that it builds on. `report` holds what was wrong with the spec itself.
pub fn load(
    root: &Root,
    declared: Vec<spec::Environment>,
    tables: &Tables,
    mut report: Report,
) -> Result<Vec<Arc<Environment>>, Report> {
    let slugs = distinct(declared.iter().map(|one| (one.id.clone(), stage_name(&one.id))));
    let folder = |one: &spec::Environment| format!("{}/{}", one.name, one.cell.name().replace(',', "-"));
    let folders = distinct(declared.iter().map(|one| (one.id.clone(), folder(one).trim_end_matches('/').to_owned())));
    let mut lists = system::Reader::new(root);
    let mut read = |((declared, slug), folder): ((spec::Environment, String), String)| {
        let (prefixes, venvs) = super::pythons::load(root, &declared, &mut report);
        let of_system = venvs.iter().filter(|venv| venv.provider == Some(Provider::Apt));
        let needs = system::Needs {
            unpackers: tools::unpackers(&declared.tools),
            compiler_cache: declared.compiler_cache.as_ref().map(|own| (own.value, own.at.clone())),
            pythons: of_system.map(|venv| venv.system_need(None)).collect(),
        };
        let system = lists.requests(&declared, &needs, &mut report);
        let driver_cuda = declared.cuda.as_ref().and_then(|cuda| driver_cuda(cuda, tables));
        Environment { declared, slug, folder: folder.into(), system, prefixes, venvs, driver_cuda, needs: Vec::new() }
    };
    let all: Vec<Environment> = declared.into_iter().zip(slugs).zip(folders).map(&mut read).collect();
    report.or_fail()?;

    let mut order = Vec::new();
    let by_reference: Vec<&Environment> = all.iter().collect();
    all.iter().try_for_each(|one| visit(&by_reference, one, &mut Vec::new(), &mut order))?;
    let mut waiting: HashMap<String, Environment> = all.into_iter().map(|one| (one.id.clone(), one)).collect();
    let mut done: Vec<Arc<Environment>> = Vec::new();
    for Visited { id, needs } in order {
        let tie = |(name, id): (String, String)| Some((name, done.iter().find(|one| one.id == id)?.clone()));
        let needs = needs.into_iter().filter_map(tie).collect();
        done.extend(waiting.remove(&id).map(|one| Arc::new(Environment { needs, ..one })));
    }
    Ok(done)
}

/// Without a declared driver, any will do, which no new table changes.
fn driver_cuda(cuda: &spec::Cuda, tables: &Tables) -> Option<Number> {
    match &cuda.driver {
        Some(driver) => tables.cuda_of_driver(driver).or_else(|| "1.0".parse().ok()),
        None => "99.0".parse().ok(),
    }
}

fn stage_name(id: &str) -> String {
    let slug = slug(id);
    if slug.starts_with(|c: char| c.is_ascii_alphabetic()) { slug } else { format!("env-{slug}") }
}

struct Visited {
    id: String,
    /// Each reference as it is written, and the id that it selects.
    needs: Vec<(String, String)>,
}

fn visit(
    all: &[&Environment],
    one: &Environment,
    path: &mut Vec<String>,
    done: &mut Vec<Visited>,
) -> Result<(), Diagnostic> {
    if done.iter().any(|known| known.id == one.id) {
        return Ok(());
    }
    path.push(one.id.clone());
    let mut needs = Vec::new();
    for (reference, at) in one.references() {
        let needed = one_of(all, reference, Some(one)).map_err(|unknown| invalid_reference(unknown, at))?;
        if path.contains(&needed.id) {
            return Err(invalid(
                format!("environments build on each other in a cycle: {} -> {}", path.join(" -> "), needed.id),
                at,
            ));
        }
        if path.len() > limits::CHAIN_DEPTH {
            return Err(Diagnostic::exceeded(format!(
                "more than {} environments build on each other",
                limits::CHAIN_DEPTH
            ))
            .at(at));
        }
        if let Some(missing) = one.platforms.iter().find(|platform| !needed.platforms.contains(platform)) {
            return Err(invalid(format!("`{}` is not built for {missing}", needed.id), at)
                .help("add it to that environment's `platforms`"));
        }
        visit(all, needed, path, done)?;
        needs.push((reference.to_owned(), needed.id.clone()));
    }
    path.pop();
    done.push(Visited { id: one.id.clone(), needs });
    Ok(())
}

/// A name that selects nothing is the spec's mistake here, and not the command line's.
pub fn invalid_reference(mut diagnostic: Diagnostic, at: &Position) -> Diagnostic {
    diagnostic.code = Code::SpecInvalid;
    diagnostic.at(at)
}

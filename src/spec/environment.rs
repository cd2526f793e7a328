//! One cell of an environment, with the rules between its keys checked.

use super::matrix::Cell;
use super::{Allow, Apt, Conda, Copy, CopyFrom, Cuda, Framework, Python, Root, Step, Test, Text, Tool, schema};
use crate::diagnostic::{Diagnostic, Position, Report};
use crate::formats::yaml::de::{Either, Spanned};
use crate::formats::yaml::{Node, invalid};
use crate::model::{ImagePath, Line, Name, Platform, Reference, Release, User, VariableName};

#[derive(Debug)]
pub struct Environment {
    pub name: Name,
    pub cell: Cell,
    /// `name`, or `name:value,value` for a cell.
    pub id: String,
    pub at: Position,
    pub extends: Option<Name>,
    pub base: Spanned<BaseSpec>,
    pub platforms: Vec<Platform>,
    pub internal: bool,
    pub tag: Option<Reference>,
    pub framework: Option<Framework>,
    pub apt: Apt,
    /// The spec has an `apt` key here.
    pub apt_at: Option<Position>,
    pub rpm: Option<super::Rpm>,
    pub conda: Option<Conda>,
    pub pythons: Vec<Python>,
    pub tools: Vec<Tool>,
    pub cuda: Option<Spanned<Cuda>>,
    pub allow: Vec<Spanned<Allow>>,
    pub env: Vec<(VariableName, Spanned<Line>)>,
    pub workdir: Option<ImagePath>,
    pub user: Option<User>,
    pub labels: Vec<(Line, Line)>,
    pub entrypoint: Option<Vec<String>>,
    pub cmd: Option<Vec<String>>,
    pub compiler_cache: Option<Spanned<schema::CompilerCache>>,
    pub steps: Vec<Step>,
    pub tests: Vec<Test>,
}

#[derive(Clone, Debug)]
pub enum BaseSpec {
    Image(Reference),
    Bootstrap(Release),
    /// By its name, or `NAME:cell`.
    Environment(String),
}

impl std::fmt::Display for BaseSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Image(reference) => write!(f, "{reference}"),
            Self::Bootstrap(release) => write!(f, "bootstrap {release}"),
            Self::Environment(name) => write!(f, "environment {name}"),
        }
    }
}

impl Environment {
    /// What is wrong goes into `report`, and is left out.
    pub(super) fn check(
        root: &Root,
        name: &Name,
        at: &Position,
        cell: Cell,
        keys: schema::Environment,
        generations: &[Node],
        report: &mut Report,
    ) -> Option<Self> {
        let mut platforms = if keys.platforms.is_empty() { vec![Platform::Amd64] } else { keys.platforms };
        platforms.sort();
        platforms.dedup();
        let unexplained = keys.allow.iter().filter(|allow| allow.reason.trim().is_empty());
        report.extend(unexplained.map(|allow| invalid("`allow` needs a reason", &allow.at)));
        let steps: Vec<_> = keys.steps.into_iter().filter_map(|step| report.keep(Step::check(root, step))).collect();
        report.extend(super::Fetch::clashes(&steps));
        Some(Self {
            name: name.clone(),
            id: if cell.name().is_empty() { name.to_string() } else { format!("{name}:{}", cell.name()) },
            cell,
            at: at.clone(),
            extends: keys.extends,
            internal: keys.internal,
            tag: keys.tag.map(|tag| tag.value),
            framework: keys.framework.and_then(|framework| report.keep(Framework::declared(&framework))),
            apt: Apt::check(keys.apt, generations, report),
            apt_at: generations
                .last()
                .and_then(|node| {
                    node.entries().iter().find(|entry| &*entry.key == "apt" && !entry.node.entries().is_empty())
                })
                .map(|entry| entry.at.clone()),
            rpm: keys.rpm.map(|rpm| super::Rpm::check(rpm, report)),
            conda: keys.conda.map(|conda| Conda::check(conda, report)),
            pythons: Python::check_all(keys.python, report),
            tools: Tool::check_all(keys.tools, &platforms, report),
            platforms,
            cuda: keys.cuda,
            allow: keys.allow,
            env: keys.env.0,
            workdir: keys.workdir,
            user: keys.user,
            labels: keys.labels.0,
            entrypoint: keys.entrypoint.map(command),
            cmd: keys.cmd.map(command),
            compiler_cache: keys.compiler_cache,
            steps,
            tests: keys.tests.into_iter().filter_map(|test| report.keep(Test::check(root, test))).collect(),
            base: report.keep(base(name, at, keys.base))?,
        })
    }

    /// One with only a base, which no spec has written.
    pub fn plain(name: &Name, base: Spanned<BaseSpec>, platform: Platform) -> Option<Self> {
        let placeholder = Spanned {
            value: Either::Long(schema::Base { bootstrap: None, environment: Some(String::new()) }),
            at: base.at.clone(),
        };
        let keys = schema::Environment { base: Some(placeholder), platforms: vec![platform], ..Default::default() };
        let own = Self::check(
            &Root::new(Default::default()),
            name,
            &base.at,
            Cell::default(),
            keys,
            &[],
            &mut Report::default(),
        )?;
        Some(Self { base, ..own })
    }

    /// What its steps fetch, each name once.
    pub fn fetches(&self) -> Vec<&super::Fetch> {
        let mut all: Vec<_> = self.steps.iter().filter_map(Step::as_run).flat_map(|run| &run.fetches).collect();
        all.sort_by_key(|own| &own.name);
        all.dedup_by_key(|own| &own.name);
        all
    }

    /// The environments that it starts from or copies from.
    pub fn references(&self) -> Vec<(&str, &Position)> {
        let base = if let BaseSpec::Environment(name) = &self.base.value {
            Some((name.as_str(), &self.base.at))
        } else {
            None
        };
        let copied = self.steps.iter().filter_map(|step| match step {
            Step::Copy(Copy { from: CopyFrom::Environment { name, .. }, .. }) => Some((name.as_str(), &name.at)),
            _ => None,
        });
        base.into_iter().chain(copied).collect()
    }

    pub fn scripts(&self) -> impl Iterator<Item = &Text> {
        self.steps.iter().filter_map(|step| if let Step::Run(run) = step { Some(&run.script) } else { None })
    }
}

fn command(command: Either<String, Vec<String>>) -> Vec<String> {
    match command {
        Either::Short(script) => vec!["/bin/sh".to_owned(), "-c".to_owned(), script],
        Either::Long(words) => words,
    }
}

fn base(
    name: &Name,
    at: &Position,
    base: Option<Spanned<Either<Reference, schema::Base>>>,
) -> Result<Spanned<BaseSpec>, Diagnostic> {
    let help = "write `base: IMAGE`, `base: {bootstrap: debian/bookworm}` or `base: {environment: NAME}`";
    let base = base.ok_or_else(|| invalid(format!("the environment `{name}` has no `base`"), at).help(help))?;
    let value = match base.value {
        Either::Short(reference) => BaseSpec::Image(reference),
        Either::Long(schema::Base { bootstrap: Some(release), environment: None }) => BaseSpec::Bootstrap(release),
        Either::Long(schema::Base { bootstrap: None, environment: Some(name) }) => BaseSpec::Environment(name),
        Either::Long(_) => return Err(invalid("`base` needs either `bootstrap` or `environment`", &base.at).help(help)),
    };
    Ok(Spanned { value, at: base.at })
}

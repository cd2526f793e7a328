//! Checks bare lists and Dockerfiles. Plain apt, pip and conda will install them, so whatever those would refuse is an error.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::action::{Action, Event, Install};
use super::apt_stage::{Apt, not_followed};
use super::files::Files;
use super::follow::Follower;
use super::lists;
use super::plain_apt::Checker;
use super::python_check::Installs;
use super::syntax::{Dockerfile, Item};
use crate::diagnostic::{Code, Diagnostic, Report, SourceFile};
use crate::model::{Platform, Variables};
use crate::spec::{BaseSpec, Root};

/// What the command line says beside the files.
#[derive(Clone)]
pub struct Given<'a> {
    /// For lists, and in place of a Dockerfile's images.
    pub base: Option<&'a BaseSpec>,
    pub platform: Platform,
    /// Each a preset, or a line of a sources list.
    pub sources: &'a [String],
    pub keys: &'a [PathBuf],
    pub build_arguments: Variables,
    pub context: Option<&'a Path>,
    pub allow_downgrades: bool,
    pub allow_held_change: bool,
    /// Read the files of what a Dockerfile's last stage installs.
    pub is_deep: bool,
}

/// The lists are checked as one `apt-get install`.
pub fn lists(checker: &mut Checker, files: &[Arc<SourceFile>], given: &Given, report: &mut Report) -> Result<()> {
    let no_base = || {
        Diagnostic::error(Code::Usage, "a bare list needs `--base`")
            .help("name the image that it is installed on, or `--base bootstrap:debian/bookworm`")
    };
    let base = given.base.ok_or_else(no_base)?;
    let lists = files.iter().map(|file| lists::read(file, report)).collect();
    report
        .extend(files.iter().flat_map(|file| [lists::carriage_returns(file), lists::trailing_comment(file)]).flatten());
    let name = base.to_string();
    let at = SourceFile::inline("the command line", &name).at(0..name.len());
    let mut apt = Apt::start(checker, base, &at, given, report)?;
    apt.state.base.record.need_installer().map_err(|refusal| refusal.at(&at))?;
    let install = Install {
        lists,
        allow_downgrades: given.allow_downgrades,
        allow_held_change: given.allow_held_change,
        ..Install::default()
    };
    let variables = apt.state.base.variables.clone();
    apt.install(checker, &install, &at, &variables, report)?;
    Ok(())
}

/// The build context: the one that was given, or else the Dockerfile's folder.
pub(super) fn context(file: &SourceFile, given: Option<&Path>) -> Result<Root> {
    let folder = given.or(file.path.parent()).filter(|folder| !folder.as_os_str().is_empty());
    Ok(Root::new(fs_err::canonicalize(folder.unwrap_or(Path::new(".")))?))
}

pub(super) fn with_platform(mut arguments: Variables, platform: Platform) -> Variables {
    arguments.extend(
        [
            ("TARGETARCH", platform.arch().to_owned()),
            ("TARGETPLATFORM", platform.to_string()),
            ("TARGETOS", "linux".to_owned()),
        ]
        .map(|(name, value)| (name.to_owned(), value)),
    );
    arguments
}

pub fn dockerfile(checker: &mut Checker, file: &Arc<SourceFile>, given: &Given, report: &mut Report) -> Result<()> {
    let (context, arguments) =
        (context(file, given.context)?, with_platform(given.build_arguments.clone(), given.platform));
    let dockerfile = Dockerfile::read(file, &arguments)?;
    let (mut ended, locator) = (Vec::<Option<(Apt, Follower, Installs)>>::new(), checker.locator);
    for (index, stage) in dockerfile.stages.iter().enumerate() {
        let mut fresh = || {
            let base = given.base.cloned().or_else(|| stage.from.parse().ok().map(BaseSpec::Image));
            let base = base.ok_or_else(|| {
                not_followed(format!("`{}` is not an image's name", stage.from), &stage.at)
                    .help("give its arguments with `--build-arg`")
            })?;
            let apt =
                Apt::start(checker, &base, &stage.at, given, report).map_err(|diagnostic| match diagnostic.code {
                    Code::BaseUnsupported => Diagnostic::note(
                        Code::NotFollowed,
                        format!("this stage was not checked: {}", diagnostic.message),
                    )
                    .at(&stage.at),
                    _ => diagnostic,
                })?;
            let files = Files::new(context.clone(), Some(apt.state.base.clone()));
            let mut follower = Follower::new(files, given.platform, given.base.is_some());
            follower.seen.note(&stage.from);
            Ok((apt, follower, Installs::default()))
        };
        let mut current = match dockerfile.stage(&stage.from, index) {
            Some(parent) => ended[parent].clone(),
            None if stage.from == "scratch" => None,
            None => {
                let started = fresh();
                report.keep(started)
            }
        };
        if let Some((apt, follower, installs)) = &mut current {
            follower.arguments.clear();
            'stage: for (item, at) in &stage.items {
                let actions = follower.item(item, at, &dockerfile.arguments, &arguments, report);
                apt.is_lenient |= follower.seen.key_policy;
                apt.takes_expired |= follower.seen.takes_expired;
                if let Item::Copy(copy) = item
                    && let Some((.., theirs)) =
                        copy.stage.as_ref().and_then(|name| ended[dockerfile.stage(name, index)?].as_ref())
                    && let [source] = &copy.sources[..]
                    && let source = follower.expanded(source)
                    && Path::new(&source) == follower.workdir.join(follower.expanded(&copy.dest))
                {
                    follower.seen.pythons.folders.extend(installs.copy(theirs, &source));
                }
                for Event { action, at, .. } in actions {
                    if let Action::Python(action) = action {
                        installs.add(action, &at, &apt.image(locator, &context, follower), report)?;
                    } else if !apt.apply(checker, action, &at, &follower.variables, report)? {
                        *installs = Installs::default();
                        break 'stage;
                    }
                }
            }
            let is_deep = given.is_deep && index + 1 == dockerfile.stages.len();
            if !installs.is_empty() {
                checker.bootstrap(&mut apt.state, report);
            }
            installs.judge(&apt.image(locator, &context, follower), is_deep, report)?;
        }
        ended.push(current);
    }
    Ok(())
}

//! Which values of `--build-arg` a conversion may write into the project.
//!
//! Any value may be a secret. It is written only where a fact shows that it is none, or that a spec cannot do without it.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::action::Action;
use super::check::with_platform;
use super::files::Files;
use super::follow::Follower;
use super::python_action::PythonAction;
use super::syntax::{Dockerfile, Item};
use crate::diagnostic::{Code, Diagnostic, Report, SourceFile};
use crate::model::{Number, Platform, Variables, without_credentials};
use crate::spec::Root;

/// The value of an argument with such a name is not written even where the spec needs it. No name makes a value public.
const WORDS: [&str; 10] =
    ["TOKEN", "PASSWORD", "PASSWD", "PASS", "SECRET", "APIKEY", "AUTH", "CREDENTIAL", "CREDENTIALS", "PAT"];
const KEYS: [&str; 6] = ["API_KEY", "ACCESS_KEY", "PRIVATE_KEY", "SSH_KEY", "DEPLOY_KEY", "LICENSE_KEY"];

fn names_a_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    name.split('_').any(|word| WORDS.contains(&word)) || KEYS.iter().any(|key| name.contains(key))
}

/// What a Dockerfile comes to with some arguments, apart from its steps' scripts.
struct Outline {
    /// The bases, packages, sources, paths, variables and labels, without the credentials of their addresses.
    keys: Vec<String>,
    /// The stages' arguments after each ARG.
    arguments: Vec<Variables>,
}

impl Outline {
    fn of(file: &Arc<SourceFile>, context: &Root, given: &Variables) -> Result<Self> {
        let dockerfile = Dockerfile::read(file, given)?;
        let (mut keys, mut arguments, mut ended) = (Vec::new(), Vec::new(), Vec::<Follower>::new());
        for (index, stage) in dockerfile.stages.iter().enumerate() {
            let mut follower = dockerfile.stage(&stage.from, index).map_or_else(
                || Follower::new(Files::new(context.clone(), None), Platform::Amd64, true),
                |parent| ended[parent].clone(),
            );
            follower.arguments.clear();
            keys.push(stage.from.clone());
            for (item, at) in &stage.items {
                match item {
                    Item::Env(text) | Item::Label(text) | Item::Workdir(text) | Item::User(text) => {
                        keys.push(follower.expanded(text))
                    }
                    Item::Copy(copy) => {
                        let paths = copy.sources.iter().filter(|source| !source.contains("://")).chain([&copy.dest]);
                        keys.extend(paths.map(|path| follower.expanded(path)));
                    }
                    _ => {}
                }
                let events = follower.item(item, at, &dockerfile.arguments, given, &mut Report::default());
                keys.extend(events.into_iter().flat_map(|event| asked(event.action, context)));
                arguments.extend(matches!(item, Item::Arg(_)).then(|| follower.arguments.clone()));
            }
            ended.push(follower);
        }
        Ok(Self { keys: keys.iter().map(|key| without_credentials(key)).collect(), arguments })
    }

    /// The arguments that have another value in `other`.
    fn differing_arguments<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a String> {
        self.arguments.iter().zip(&other.arguments).flat_map(|(ours, theirs)| {
            ours.iter().filter(|(name, value)| theirs.get(*name) != Some(value)).map(|(name, _)| name)
        })
    }
}

/// The words of an action that a spec would hold.
fn asked(action: Action, context: &Root) -> Vec<String> {
    match action {
        Action::Install(install) => {
            install.lists.iter().flat_map(|list| list.requests.iter()).map(ToString::to_string).collect()
        }
        Action::Source(entry, _) => [entry.url, entry.suite].into_iter().chain(entry.components).collect(),
        Action::Dnf(super::dnf_call::DnfAction::Install(install)) => {
            install.requests.into_iter().map(|own| own.text).collect()
        }
        Action::Preset(_, url) => url.iter().map(ToString::to_string).collect(),
        Action::Python(PythonAction::Venv(venv)) => vec![venv.folder, format!("{:?}", venv.of)],
        Action::Python(PythonAction::Pip(pip)) if pip.fits_a_spec() && !pip.is_conditional => {
            let chosen = pip.project.into_iter().flat_map(|project| [project.groups, project.extras]).flatten();
            pip.entries.iter().filter_map(|entry| entry.line(&context.0)).chain(chosen).collect()
        }
        Action::Python(PythonAction::Conda(conda)) => {
            let files = conda.files.iter().map(|file| file.display().to_string());
            let texts = conda.channels.into_iter().chain(conda.packages).map(|text| text.value);
            texts.chain(files).chain([conda.prefix]).collect()
        }
        _ => Vec::new(),
    }
}

/// Takes what may be secret out of the values of `given`, and returns the names of the arguments that steps must get as
/// secrets.
pub fn withhold(
    file: &Arc<SourceFile>,
    context: &Root,
    given: &mut Variables,
    report: &mut Report,
) -> Result<BTreeSet<String>> {
    let (whole, platform) = (given.clone(), with_platform(Variables::new(), Platform::Amd64));
    let outline = Outline::of(file, context, &whole)?;
    let mut names = BTreeSet::new();
    for (name, value) in whole.iter().filter(|(name, value)| !value.is_empty() && !platform.contains_key(*name)) {
        let mut changed = whole.clone();
        changed.insert(name.clone(), format!("x{value}x"));
        let changed = Outline::of(file, context, &changed)?;
        let is_version = value.parse::<Number>().is_ok_and(|number| number.parts().len() > 1);
        let is_in_dockerfile =
            file.text.split(|c: char| c.is_whitespace() || "=\"';".contains(c)).any(|word| word == value);
        let public = match without_credentials(value) {
            address if address != *value => address,
            _ if names_a_secret(name) => String::new(),
            _ if is_version || is_in_dockerfile || changed.keys != outline.keys => continue,
            _ => String::new(),
        };
        let made: BTreeSet<&String> = outline.differing_arguments(&changed).collect();
        if !made.is_empty() || changed.keys != outline.keys {
            let variables =
                crate::model::wording::join(if made.is_empty() { [name].into() } else { made.clone() }, " and ");
            let elsewhere = if public.is_empty() { "is empty" } else { "has no credentials" };
            let otherwise = if public.is_empty() {
                "\nif it is no secret, make it the default of its ARG, and convert again without it"
            } else {
                ""
            };
            let message = format!("the build argument {name} may hold a secret, which was not written down");
            let help = format!(
                "set {variables} in your environment when you build, for the steps; elsewhere {name} {elsewhere}{otherwise}"
            );
            report.push(Diagnostic::warning(Code::NotFollowed, message).help(help));
        }
        names.extend(made.into_iter().cloned());
        given.insert(name.clone(), public);
    }
    Ok(names)
}

/// A step's script that finds these secrets in the variables of their names.
pub fn with_variables(names: &[&String], script: &str) -> String {
    let exports = names.iter().map(|name| format!("export {name}=\"$(cat /run/secrets/{name})\" && "));
    exports.chain([script.to_owned()]).collect()
}

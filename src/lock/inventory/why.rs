//! Why an image holds an artifact.

use anyhow::Result;

use super::Inventory;
use crate::ecosystems::python;
use crate::fetch::Fetcher;
use crate::lock::Locked;
use crate::model::{Artifact, Ecosystem, Origin};
use crate::project::Target;

/// The artifacts that a name, as it was typed, stands for.
pub fn named<'a>(inventory: &'a Inventory, name: &'a str) -> impl Iterator<Item = &'a Artifact> {
    let normal = python::normal_name(name);
    inventory.artifacts.iter().filter(move |artifact| {
        artifact.name == name || (artifact.ecosystem == Ecosystem::Python && artifact.name == normal)
    })
}

/// A line for each link of the shortest chain from the project to `artifact`.
pub fn chain(fetcher: &Fetcher, target: &Target, locked: &Locked, artifact: &Artifact) -> Result<Vec<String>> {
    let (environment, name) = (&target.environment, &artifact.name);
    let own = match artifact.ecosystem {
        // A list may ask for what the base has already.
        Ecosystem::Apt | Ecosystem::Rpm => locked.system.why(&environment.system, target.platform, name),
        _ if artifact.origin != Origin::Lock => None,
        Ecosystem::Tool => environment
            .tools
            .iter()
            .find(|tool| *tool.name == **name)
            .map(|tool| vec![format!("{} declares the tool {name}", tool.at)]),
        Ecosystem::Fetch => {
            let fetch = environment.fetches().into_iter().find(|fetch| *fetch.name == **name);
            fetch.map(|fetch| vec![format!("{} has a step fetch {name}", fetch.at)])
        }
        Ecosystem::Conda => {
            environment.prefixes.iter().find(|own| artifact.prefix.as_ref() == Some(&own.prefix)).and_then(|requests| {
                let all = locked.in_prefix(&requests.prefix);
                Some(requests.why(&all, all.iter().find(|package| package.name() == name)?))
            })
        }
        Ecosystem::Python => match environment
            .venvs
            .iter()
            .zip(&locked.venvs)
            .find(|(_, venv)| artifact.prefix.as_ref() == Some(&venv.folder))
        {
            Some((requests, venv)) => {
                python::Solver { fetcher, requests, interpreter: locked.interpreter(venv) }.why(venv, name)?
            }
            None => None,
        },
    };
    let shown = artifact.to_string();
    Ok(own.unwrap_or_else(|| match &artifact.origin {
        Origin::Parent(id) => vec![format!("{} comes with the environment `{id}`", shown.trim_end())],
        Origin::Base | Origin::Unknown => vec![format!("{shown} comes with the base")],
        Origin::Lock => vec![format!("{shown} is locked, since it moves together with another package of the base")],
    }))
}

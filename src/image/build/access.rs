//! What a step may reach beyond its image: a network, and secrets.

use super::Options;
use crate::container::engine::Secret;
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::settings::{self, Settings};
use crate::image::plan::Operation;
use crate::spec::{self, Root, SecretSource};

/// The engine's name for the operation's network.
pub fn network(operation: &Operation, settings: &Settings, options: &Options) -> Result<String, Diagnostic> {
    match operation.action.step().is_some_and(|step| step.network) {
        true if settings.offline => {
            let message = format!("{} asks for a network, and --offline is set", operation.description);
            let help = "declare what it downloads under its `fetch`, which can be vendored";
            Err(Diagnostic::error(Code::Unavailable, message).help(help).at(&operation.at))
        }
        true => Ok(options.network.as_deref().unwrap_or("default").to_owned()),
        false => Ok("none".to_owned()),
    }
}

/// Each of the operation's secrets by its id.
pub fn secrets(operation: &Operation, root: &Root) -> Result<Vec<(String, Secret)>, Diagnostic> {
    let find = |secret: &spec::Secret| {
        let source = match &secret.source {
            SecretSource::File(file) => Secret::File(root.existing(file)?),
            SecretSource::Variable(name) if settings::variable(name).is_some() => Secret::Variable(name.clone()),
            SecretSource::Variable(name) => {
                let unset = Diagnostic::error(Code::StepFailed, format!("the secret `{}` has no value", secret.id));
                return Err(unset.help(format!("set the variable {name}")).at(&operation.at));
            }
        };
        Ok((secret.id.clone(), source))
    };
    operation.action.step().iter().flat_map(|step| &step.secrets).map(find).collect()
}

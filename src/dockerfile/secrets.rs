//! Build arguments whose values must not be written into a project.

use crate::diagnostic::{Code, Diagnostic, Report};
use crate::model::{Variables, without_credentials};

const WORDS: [&str; 10] =
    ["TOKEN", "PASSWORD", "PASSWD", "PASS", "SECRET", "APIKEY", "AUTH", "CREDENTIAL", "CREDENTIALS", "PAT"];
/// Most other keys in a Dockerfile are the fingerprints of public ones.
const KEYS: [&str; 6] = ["API_KEY", "ACCESS_KEY", "PRIVATE_KEY", "SSH_KEY", "DEPLOY_KEY", "LICENSE_KEY"];

fn names_a_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    name.split('_').any(|word| WORDS.contains(&word)) || KEYS.iter().any(|key| name.contains(key))
}

/// Takes the secrets out of the arguments' values, and returns the names of those that had one.
pub fn withhold(arguments: &mut Variables, report: &mut Report) -> Vec<String> {
    let mut names = Vec::new();
    for (name, value) in arguments {
        let public = if value.contains("://") && without_credentials(value) != *value {
            without_credentials(value)
        } else if names_a_secret(name) && !value.is_empty() {
            String::new()
        } else {
            continue;
        };
        let elsewhere = if public.is_empty() { "is empty" } else { "has no credentials" };
        let message = format!("the build argument {name} seems to hold a secret, which was not written down");
        let help =
            format!("set the variable {name} when you build, for the steps that use it; elsewhere it {elsewhere}");
        report.push(Diagnostic::warning(Code::NotFollowed, message).help(help));
        *value = public;
        names.push(name.clone());
    }
    names
}

/// A step's script that finds these secrets in the variables of their names.
pub fn with_variables(names: &[&String], script: &str) -> String {
    let exports = names.iter().map(|name| format!("export {name}=\"$(cat /run/secrets/{name})\" && "));
    exports.chain([script.to_owned()]).collect()
}

//! The values that only GitHub has. A replay gives them what a first push to a fork would have.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::ci::job::Settings;
use crate::diagnostic::{Code, Diagnostic};
use crate::formats::yaml::Node;
use crate::model::wording;

#[derive(Clone, Default)]
pub struct Service {
    /// The caller's variables by their names in lower case, which answer for secrets and `vars`.
    given: BTreeMap<String, String>,
    event: String,
    /// The values that were made up, each as `path` and its value.
    assumed: Rc<RefCell<BTreeSet<String>>>,
}

impl Service {
    /// The event is a push, unless the workflow `top` runs only on others.
    pub fn new(top: &Node, given: &Settings) -> Self {
        let on = top.get("on");
        let listed = on.iter().flat_map(|on| on.items()).filter_map(Node::text);
        let events: Vec<&str> = listed.chain(on.iter().flat_map(|on| on.entries()).map(|own| &*own.key)).collect();
        let event = ["push", "pull_request"].into_iter().find(|own| events.contains(own)).or(events.first().copied());
        Self {
            given: given.iter().map(|(name, setting)| (name.to_lowercase(), setting.value.clone())).collect(),
            event: event.unwrap_or("push").to_owned(),
            assumed: Rc::default(),
        }
    }

    /// The same for a called workflow, which knows some secrets by other names.
    pub fn with_secrets(&self, secrets: impl Iterator<Item = (String, String)>) -> Self {
        let mut own = self.clone();
        own.given
            .extend(secrets.filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name.to_lowercase(), value)));
        own
    }

    pub fn is_given(&self, name: &str) -> bool {
        self.given.contains_key(&name.to_lowercase())
    }

    /// `context` and `key` are in lower case.
    pub fn value(&self, context: &str, key: &str) -> Option<String> {
        let value = match (context, key) {
            ("secrets" | "vars", name) if let Some(value) = self.given.get(name) => return Some(value.clone()),
            ("secrets" | "vars", name) if !name.is_empty() => "",
            ("github", "event_name") => &self.event,
            ("github", "run_id" | "run_number" | "run_attempt") => "1",
            ("github", "token" | "head_ref" | "base_ref") => "",
            ("github", key) if key.starts_with("event.") => "",
            _ => return None,
        };
        let name = if context == "github" { key.to_owned() } else { key.to_uppercase() };
        let shown = if value.is_empty() { "empty".to_owned() } else { format!("`{value}`") };
        self.assumed.borrow_mut().insert(format!("`{context}.{name}` is {shown}"));
        Some(value.to_owned())
    }

    /// A note of the values that have been made up since the last one.
    pub fn note(&self) -> Option<Diagnostic> {
        let assumed = Some(self.assumed.take()).filter(|all| !all.is_empty())?;
        let message = format!("here, as in a fork, {}", wording::some_of(assumed, 8));
        let help = "`-e NAME=VALUE` gives a secret or a variable, and `-e GITHUB_EVENT_NAME=VALUE` the event";
        Some(Diagnostic::note(Code::NotFollowed, message).help(help))
    }
}

//! The contexts of a running job.

use std::collections::BTreeMap;

use github_actions_expressions::Evaluation;

use super::checkout::Workspace;
use super::expression::{self, Context, Value};
use crate::ci::job::Settings;
use crate::ci::workflow::{self, Cell};
use crate::diagnostic::Position;
use crate::formats::yaml::Node;

/// Inputs by name, whose case does not matter. `None` is one whose value cannot be worked out.
#[derive(Clone, Default)]
pub struct Values(BTreeMap<String, Option<(String, bool)>>);

impl Values {
    pub fn set(&mut self, name: &str, value: String, may_change: bool) {
        self.0.insert(name.to_lowercase(), Some((value, may_change)));
    }

    pub fn forget(&mut self, name: &str) {
        self.0.insert(name.to_lowercase(), None);
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    fn get(&self, name: &str) -> Option<&(String, bool)> {
        self.0.get(&name.to_lowercase())?.as_ref()
    }
}

/// What expressions can read.
#[derive(Clone, Default)]
pub struct State {
    pub workspace: Workspace,
    pub matrix: Cell,
    pub inputs: Values,
    /// The matrix keys and inputs whose `true` or `false` is text, and so counts as true.
    pub texts: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// By `<id>.outputs.<name>`, `<id>.outcome` and `<id>.conclusion`.
    pub steps: Cell,
    /// By `<job>.outputs.<name>` and `<job>.result`, for the jobs of a called workflow that have had their turn.
    pub needs: Cell,
    pub has_failed: bool,
    /// In a composite action, whose inputs are all text.
    pub is_in_action: bool,
    pub is_rehearsal: bool,
    pub service: super::service::Service,
}

fn in_any_case<'a>(values: &'a Cell, key: &str) -> Option<&'a String> {
    values.iter().rfind(|(own, _)| own.eq_ignore_ascii_case(key)).map(|(_, value)| value)
}

impl Context for State {
    fn property(&self, path: &[String]) -> Option<Value> {
        // Only the names of variables are told apart by their case.
        let (context, written) = (&*path.first()?.to_lowercase(), path.get(1..)?.join("."));
        let rest = written.to_lowercase();
        let text = |given: Option<&String>| Some(Value::of_text(given.map_or("", String::as_str)));
        let is_text = path.last().is_some_and(|key| self.texts.iter().any(|own| own.eq_ignore_ascii_case(key)))
            || (self.is_in_action && context == "inputs");
        let typed = |value: &str| if is_text { Value::of_text(value) } else { Value::of_scalar(value) };
        let below = if rest.is_empty() { String::new() } else { format!("{rest}.") };
        match (context, rest.as_str()) {
            ("matrix", _) if self.matrix.keys().any(|inner| inner.to_lowercase().starts_with(&below)) => {
                let inside = self.matrix.keys().filter(|inner| inner.to_lowercase().starts_with(&below));
                let names = inside.filter_map(|inner| inner.get(below.len()..)?.split('.').next());
                let member =
                    |name: &str| Some((name.to_owned(), self.property(&[path, &[name.to_owned()]].concat())?.inner));
                let names: std::collections::BTreeSet<&str> = names.filter(|name| !name.is_empty()).collect();
                Some(Evaluation::Object(names.into_iter().filter_map(member).collect()).into())
            }
            ("matrix", key) => Some(in_any_case(&self.matrix, key).map_or("", String::as_str))
                .filter(|value| *value != workflow::LIST && !value.contains("${{"))
                .map(typed),
            ("inputs", key)
                if self.is_in_action && !key.is_empty() && !self.inputs.0.contains_key(&key.to_lowercase()) =>
            {
                text(None)
            }
            ("inputs", key) => self.inputs.get(key).map(|(value, _)| typed(value)),
            ("github", key) if key.starts_with("event.inputs.") && !self.is_in_action => {
                self.inputs.get(&key["event.inputs.".len()..]).and_then(|(value, _)| text(Some(value)))
            }
            ("needs" | "jobs", key) if in_any_case(&self.needs, &format!("{}.result", path.get(1)?)).is_some() => {
                text(in_any_case(&self.needs, key))
            }
            ("env", _) => text(self.env.get(&written)),
            ("steps", key) => text(in_any_case(&self.steps, key)),
            ("job", "status") => Some(Value::of_text(if self.has_failed { "failure" } else { "success" })),
            ("github" | "runner", key)
                if let Some(value) = self.env.get(&format!("{context}_{key}").to_uppercase()) =>
            {
                text(Some(value))
            }
            (context, key) => text(Some(&self.service.value(context, key)?)),
        }
    }

    fn may_change(&self, path: &[String]) -> bool {
        let Some((context, rest)) = path.split_first() else { return false };
        match (&*context.to_lowercase(), rest) {
            ("inputs", [name]) => self.inputs.get(name).is_some_and(|(_, may_change)| *may_change),
            // What may change is shown as it is written, so a secret's value is never printed.
            ("secrets", [name]) => self.service.is_given(name),
            ("github", [name]) if name.eq_ignore_ascii_case("token") => self.env.contains_key("GITHUB_TOKEN"),
            (context, _) => ["env", "steps", "needs", "jobs", "job"].contains(&context),
        }
    }

    fn is_rehearsal(&self) -> bool {
        self.is_rehearsal
    }

    fn has_failed(&self) -> bool {
        self.has_failed
    }
}

impl State {
    /// Notes how a step ended, before and after `continue-on-error`.
    pub fn record(&mut self, step: &Node, outcome: &str, conclusion: &str) {
        if let Some(id) = step.text_of("id") {
            self.steps.insert(format!("{id}.outcome"), outcome.to_owned());
            self.steps.insert(format!("{id}.conclusion"), conclusion.to_owned());
        }
    }
}

pub struct Variable<'a> {
    pub name: String,
    pub value: Result<String, expression::Unsupported>,
    pub at: &'a Position,
}

/// Evaluates an `env`, which is a map or one expression that gives one. What the caller sets is not evaluated, which is
/// how a secret gets its value.
pub fn variables<'a>(
    env: Option<&'a Node>,
    state: &State,
    given: &Settings,
) -> Result<Vec<Variable<'a>>, expression::Unsupported> {
    if let Some((text, at)) = env.and_then(|env| Some((env.text()?, &env.at))) {
        let pairs = expression::map(text, state)?.into_iter().filter(|(name, _)| !given.contains_key(name));
        return Ok(pairs.map(|(name, value)| Variable { name, value: Ok(value), at }).collect());
    }
    let entries = env.map_or(&[][..], Node::entries).iter().filter(|entry| !given.contains_key(&*entry.key));
    let value = |node: &Node| expression::fill(node.text().unwrap_or_default(), state);
    Ok(entries
        .map(|entry| Variable { name: entry.key.to_string(), value: value(&entry.node), at: &entry.at })
        .collect())
}

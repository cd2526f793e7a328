//! A composite action of the checkout: its file, and what goes in and comes out.

use std::path::PathBuf;

use super::expression::{self, Unsupported};
use super::state::{State, Values, Variable, variables};
use crate::ci::job::Settings;
use crate::ci::workflow::{self, Cell};
use crate::diagnostic::{Code, Diagnostic};
use crate::formats::yaml::Node;
use crate::spec::Root;

pub struct Action {
    folder: PathBuf,
    top: Node,
    /// The caller's `--input` values, for inputs that cannot be worked out.
    given: Vec<(String, String)>,
}

impl Action {
    /// `path` is from the workspace's top.
    pub fn read(path: &str, step: &Node, state: &State, given: &[(String, String)]) -> Result<Self, Diagnostic> {
        let root = Root::new(state.workspace.checkout.clone());
        let path = state.workspace.in_checkout(path);
        let folder = root.path(path, &step.at)?;
        let name = ["action.yml", "action.yaml"].into_iter().find(|name| folder.join(name).is_file());
        let missing =
            || Diagnostic::error(Code::JobUnsupported, format!("the checkout has no action in `{path}`")).at(&step.at);
        let top = workflow::parse(&root.read(&format!("{path}/{}", name.ok_or_else(missing)?), &step.at)?)?;
        Ok(Self { folder, top, given: given.to_vec() })
    }

    /// `composite`, `docker`, or a version of Node.
    pub fn kind(&self) -> &str {
        self.top.path(&["runs", "using"]).and_then(Node::text).unwrap_or("nothing")
    }

    pub fn steps(&self) -> &[Node] {
        self.top.path(&["runs", "steps"]).map_or(&[], Node::items)
    }

    /// The contexts that its steps start with. An input that cannot be worked out stops only a step that reads it.
    pub fn enter(&self, step: &Node, outer: &State, given: &Settings) -> Result<State, Unsupported> {
        let mut caller = outer.clone();
        for Variable { name, value, .. } in variables(step.get("env"), outer, given)? {
            caller.env.insert(name, value?);
        }
        let mut inputs = Values::default();
        for input in self.top.get("inputs").map_or(&[][..], Node::entries) {
            inputs.fill(&input.key, input.node.text_of("default").unwrap_or_default(), &caller, &self.given);
        }
        for input in step.get("with").map_or(&[][..], Node::entries) {
            inputs.fill(&input.key, input.node.text().unwrap_or_default(), &caller, &self.given);
        }
        caller
            .env
            .insert("GITHUB_ACTION_PATH".to_owned(), self.folder.to_string_lossy().trim_end_matches('/').to_owned());
        Ok(State { inputs, steps: Cell::new(), has_failed: false, is_in_action: true, ..caller })
    }

    /// Those that cannot be worked out are left out.
    pub fn outputs(&self, ended: &State) -> Cell {
        let value = |node: &Node| expression::fill(node.text_of("value")?, ended).ok();
        let declared = self.top.get("outputs").map_or(&[][..], Node::entries);
        declared.iter().filter_map(|output| Some((output.key.to_string(), value(&output.node)?))).collect()
    }

    /// The names of those that cannot be worked out.
    pub fn unknown_outputs(&self, ended: &State) -> Vec<String> {
        let (known, declared) = (self.outputs(ended), self.top.get("outputs").map_or(&[][..], Node::entries));
        declared.iter().map(|output| output.key.to_string()).filter(|name| !known.contains_key(name)).collect()
    }
}

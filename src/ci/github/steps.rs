//! A job's steps, with those of its composite actions, each checked before the first runs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::actions::{Role, role_of};
use super::call::local;
use super::checkout::{self, Checkout};
use super::composite::Action;
use super::expression::{self, Unsupported};
use super::setup::{Setup, Tool};
use super::state::{State, Variable, variables};
use crate::ci::job::{Fate, Planned, Settings};
use crate::ci::workflow::{self, Choices, passed_over, unsupported};
use crate::diagnostic::{Code, Diagnostic, Position, Report};
use crate::formats::yaml::Node;
use crate::model::wording;

/// The files that a step finds under `GITHUB_` and these names.
pub const FILES: [&str; 4] = ["ENV", "PATH", "OUTPUT", "STEP_SUMMARY"];
/// How deep composite actions may use each other, which is GitHub's own limit, and how many steps that may come to.
const DEPTH: usize = 10;
const STEPS: usize = 2000;

pub struct Steps {
    pub(super) steps: Vec<Step>,
    /// The job's `defaults.run`, and then the workflow's.
    defaults: Vec<Node>,
    pub(super) in_container: bool,
    /// The job's last step that runs a script or an action of the checkout.
    last_script: Option<Position>,
    pub(super) start: State,
    pub(super) outputs: Option<Node>,
    pub plan: Vec<Planned>,
}

pub struct Step {
    pub label: String,
    pub node: Node,
    pub kind: Kind,
}

pub enum Kind {
    Run,
    Setup(Tool),
    /// Of another repository.
    Checkout,
    Composite(Action, Vec<Step>),
    /// Its condition can never hold.
    Never,
    /// It is passed over, or skipped by the caller, and counts as done so that the steps that wait for it run.
    Done {
        is_skipped: bool,
    },
}

/// A step with its expressions filled in.
pub struct Ready {
    pub script: String,
    /// With `{0}` for the script's file.
    pub shell: Vec<String>,
    pub workdir: PathBuf,
    pub env: BTreeMap<String, String>,
}

/// A step reports if it starts only once the job has failed. So does one after the last script, if it may fail or runs
/// whatever has come of the scripts.
fn is_report(step: &Node, last_script: Option<&Position>) -> bool {
    let condition = step.text_of("if").unwrap_or_default().replace(['$', '{', '}', ' ', '\n'], "");
    let needs =
        |call: &str| condition == call || (!condition.contains("||") && condition.split("&&").any(|part| part == call));
    let is_last =
        last_script.is_some_and(|at| at.file.name == step.at.file.name && at.range.start < step.at.range.start);
    let follows_any_result = ["always()", "!cancelled()", "success()||failure()"].into_iter().any(needs);
    needs("failure()") || (is_last && (follows_any_result || step.text_of("continue-on-error") == Some("true")))
}

impl Steps {
    pub(super) fn read(
        job: &Node,
        defaults: Vec<Node>,
        in_container: bool,
        start: State,
        choices: &Choices,
        report: &mut Report,
    ) -> Self {
        let rehearsal = State { is_rehearsal: true, ..start.clone() };
        let outputs = job.get("outputs").cloned();
        let nodes = job.get("steps").map_or(&[][..], Node::items);
        let last_script = nodes.iter().rfind(|step| step.text_of("uses").is_none_or(|uses| local(uses).is_some()));
        let last_script = last_script.map(|step| step.at.clone());
        let mut all = Self { steps: Vec::new(), defaults, in_container, last_script, start, outputs, plan: Vec::new() };
        all.steps = all.list(nodes, "", &rehearsal, choices, report);
        all
    }

    /// `prefix` is the number of the step that uses these, with a dot.
    fn list(
        &mut self,
        nodes: &[Node],
        prefix: &str,
        state: &State,
        choices: &Choices,
        report: &mut Report,
    ) -> Vec<Step> {
        let mut steps = Vec::new();
        for (number, node) in (1..).zip(nodes) {
            if self.plan.len() >= STEPS || prefix.matches('.').count() > DEPTH {
                report.push(
                    Diagnostic::exceeded("actions use each other in a cycle, or come to too many steps").at(&node.at),
                );
                break;
            }
            steps.extend(self.step(format!("{prefix}{number}"), node, state, choices, report));
        }
        let is_set =
            |name: &str| state.env.contains_key(name) || FILES.iter().any(|file| name == format!("GITHUB_{file}"));
        let scripts =
            steps.iter().filter(|step| matches!(step.kind, Kind::Run)).filter_map(|step| step.node.get("run"));
        report.extend(workflow::unset("GITHUB_", scripts, is_set));
        steps
    }

    fn step(
        &mut self,
        number: String,
        node: &Node,
        state: &State,
        choices: &Choices,
        report: &mut Report,
    ) -> Option<Step> {
        let action = node.text_of("uses").map(|uses| uses.split('@').next().unwrap_or_default());
        let label = node.text_of("name").or(action);
        let label = label.map_or_else(|| wording::headline(node.text_of("run").unwrap_or_default()), str::to_owned);
        let label = expression::read(&label, state)
            .ok()
            .filter(|filled| !filled.may_change)
            .map_or(label, |filled| filled.value);
        let handles = [node.text_of("id"), node.text_of("name"), action, Some(&number), Some(&label)];
        let is_skipped = handles.iter().flatten().filter(|handle| choices.skips(handle)).count() > 0;
        let condition = expression::read_condition(node.text_of("if").unwrap_or("true"), state);
        let index = self.plan.len();
        let runs = match &condition {
            Ok(holds) if holds.may_change => Fate::RunsIf(node.text_of("if").unwrap_or_default().to_owned()),
            _ => Fate::Runs,
        };
        self.plan.push(Planned { number: number.clone(), label: label.clone(), script: String::new(), fate: runs });
        let role = action.and_then(role_of);
        let is_passed = |action: &str| match role {
            Some(role) => matches!(role, Role::Passed),
            None => local(action).is_none() && is_report(node, self.last_script.as_ref()),
        };
        let kind = match (action, condition) {
            (_, Ok(holds)) if !holds.value && !holds.may_change => Ok(Kind::Never),
            _ if is_skipped => Ok(Kind::Done { is_skipped }),
            (Some(checkout::ACTION), condition)
                if let needed @ (Ok(true) | Err(_)) =
                    Checkout::read(node, state).and_then(|own| own.needs_script(&state.workspace)) =>
            {
                condition.and(needed).map(|_| Kind::Checkout)
            }
            (Some(action), _) if is_passed(action) => {
                report.push(passed_over(format!("`{action}`"), &node.at));
                let own = (action == checkout::ACTION).then(|| Checkout::read(node, state).ok()).flatten();
                report.extend(own.and_then(|own| own.absent_submodules(&state.workspace)).map(|own| own.at(&node.at)));
                Ok(Kind::Done { is_skipped })
            }
            (Some(action), condition) => {
                match (role, local(action)) {
                    (Some(Role::Setup(tool)), _) => {
                        let file = node.path(&["with", "environment-file"]);
                        report.extend(file.map(|file| {
                            passed_over("this file, for which the image's own packages stand in,", &file.at)
                        }));
                        condition.and(Setup::read(tool, node, state)).map(|_| Kind::Setup(tool))
                    }
                    (_, Some(path)) => match report.keep(Action::read(path, node, state, choices.inputs)) {
                        Some(action) => {
                            condition.and_then(|_| self.composite(action, node, &number, state, choices, report))
                        }
                        None => Err(Unsupported::Other(format!("the action `{action}`"))),
                    },
                    _ => Err(Unsupported::Other(format!("the action `{action}`"))),
                }
            }
            (None, condition) => self.ready(node, state, choices.given).and_then(|ready| {
                let written = node.text_of("run").unwrap_or_default();
                let is_settled = expression::read(written, state).is_ok_and(|script| !script.may_change);
                self.plan[index].script = if is_settled { ready.script } else { written.to_owned() };
                condition.map(|_| Kind::Run)
            }),
        };
        match &kind {
            Ok(Kind::Never) => self.plan[index].fate = Fate::Never,
            Ok(Kind::Done { is_skipped }) => {
                self.plan[index].fate = if *is_skipped { Fate::Skipped } else { Fate::PassedOver }
            }
            Ok(Kind::Setup(_)) => self.plan[index].fate = Fate::MetByImage,
            Ok(Kind::Run | Kind::Checkout | Kind::Composite(..)) => {}
            Err(what) => {
                self.plan[index].fate = Fate::Blocked(what.to_string());
                let refusal = unsupported(
                    format!("{what}, in step {number}"),
                    handles.iter().flatten().next().unwrap_or(&""),
                    &node.at,
                );
                report.push(match what {
                    Unsupported::Property(path) if path[0] == "inputs" => {
                        refusal.help("give it with `--input NAME=VALUE`")
                    }
                    Unsupported::Property(path) if path[0] == "github" && path.len() == 2 => refusal.help(format!(
                        "give it with `-e {}=VALUE`, or `--skip {number}`",
                        path.join("_").to_uppercase()
                    )),
                    _ => refusal,
                });
            }
        }
        Some(Step { label, node: node.clone(), kind: kind.ok()? })
    }

    fn composite(
        &mut self,
        action: Action,
        node: &Node,
        number: &str,
        state: &State,
        choices: &Choices,
        report: &mut Report,
    ) -> Result<Kind, Unsupported> {
        if action.kind() != "composite" {
            return Err(Unsupported::Other(format!("a local action that runs on {}", action.kind())));
        }
        let inner = action.enter(node, state, choices.given)?;
        let steps = self.list(action.steps(), &format!("{number}."), &inner, choices, report);
        let stays_empty = |name| {
            Diagnostic::warning(
                Code::NotFollowed,
                format!("the action's output `{name}` cannot be worked out, and stays empty"),
            )
        };
        report.extend(action.unknown_outputs(&inner).into_iter().map(|name| stays_empty(name).at(&node.at)));
        Ok(Kind::Composite(action, steps))
    }

    pub(super) fn ready(&self, step: &Node, state: &State, given: &Settings) -> Result<Ready, Unsupported> {
        if step.text_of("run").is_some_and(|script| script.contains("::set-output")) {
            return Err("`::set-output`, which $GITHUB_OUTPUT has replaced".into());
        }
        let mut state = state.clone();
        for Variable { name, value, .. } in variables(step.get("env"), &state.clone(), given)? {
            state.env.insert(name, value?);
        }
        let setting = |key: &str| {
            [step]
                .into_iter()
                .chain(self.defaults.iter().filter(|_| !state.is_in_action))
                .filter_map(|level| level.text_of(key))
                .map(|text| expression::fill(text, &state))
                .find(|filled| filled.as_deref() != Ok(""))
                .transpose()
        };
        let shell = match setting("shell")?.as_deref() {
            None if self.in_container => "sh -e {0}".to_owned(),
            None => "bash -e {0}".to_owned(),
            Some("sh") => "sh -e {0}".to_owned(),
            Some("bash") => "bash --noprofile --norc -eo pipefail {0}".to_owned(),
            Some("python") => "python {0}".to_owned(),
            Some(custom) if custom.contains("{0}") => custom.to_owned(),
            Some(other) => return Err(Unsupported::Other(format!("the shell `{other}`"))),
        };
        setting("continue-on-error")?;
        Ok(Ready {
            script: expression::fill(step.text_of("run").ok_or("a step with neither `run` nor `uses`")?, &state)?,
            shell: shlex::split(&shell).ok_or_else(|| Unsupported::Other(format!("the shell `{shell}`")))?,
            workdir: state.workspace.top().join(setting("working-directory")?.unwrap_or_default()),
            env: state.env,
        })
    }
}

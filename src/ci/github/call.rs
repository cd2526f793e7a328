//! A job that calls another workflow of the checkout: the jobs of that one, in the order of their `needs`.

use anyhow::Result;

use super::expression;
use super::state::{State, Values};
use super::{Reader, declared_inputs, find_job, jobs};
use crate::ci::job::Finished;
use crate::ci::workflow::{self, Cell, unsupported};
use crate::diagnostic::{Code, Diagnostic};
use crate::formats::yaml::{Entry, Node, invalid};
use crate::spec::Root;

/// How deep workflows may call each other, which is GitHub's own limit, and how many jobs that may come to.
const DEPTH: usize = 10;
const JOBS: usize = 256;
const CALLER_KEYS: [&str; 8] = ["name", "uses", "with", "secrets", "strategy", "if", "permissions", "concurrency"];

/// The path from the checkout's top, if `uses` names something of the checkout.
pub fn local(uses: &str) -> Option<&str> {
    let path = ["./", "$/"].into_iter().find_map(|start| uses.trim().strip_prefix(start))?;
    Some(if path.is_empty() { "." } else { path })
}

fn needs(job: &Entry) -> impl Iterator<Item = &str> {
    job.node.get("needs").map_or(&[][..], Node::items).iter().filter_map(Node::text)
}

fn in_order(top: &Node) -> Result<Vec<&Entry>, Diagnostic> {
    let (mut done, mut waiting) = (Vec::<&Entry>::new(), jobs(top).iter().take(JOBS + 1).collect::<Vec<_>>());
    while let Some(first) = waiting.first() {
        let ready = waiting.iter().position(|job| needs(job).all(|name| done.iter().any(|other| &*other.key == name)));
        let ready =
            ready.ok_or_else(|| invalid("this job needs one that is missing, or that needs it in turn", &first.at))?;
        done.push(waiting.remove(ready));
    }
    Ok(done)
}

impl Reader<'_, '_> {
    /// `caller` has the contexts of the calling job. With `only`, just that job of the workflow runs.
    pub(super) fn call(
        &mut self,
        name: &str,
        job: &Node,
        uses: &Node,
        caller: &State,
        only: Option<&str>,
    ) -> Result<Finished> {
        super::check_keys(job, &CALLER_KEYS, caller, self.choices, self.report);
        let Some(path) = uses.text().and_then(local) else {
            let help = "copy it into .github/workflows, and call it as `./.github/workflows/NAME`";
            self.report.push(unsupported("a workflow of another repository", "", &uses.at).help(help));
            return Ok(Finished::default());
        };
        if name.matches('/').count() >= DEPTH {
            return Err(Diagnostic::exceeded("workflows call each other in a cycle, or too deep").at(&uses.at).into());
        }
        let top = workflow::parse(&Root::new(caller.workspace.checkout.clone()).read(path, &uses.at)?)?;
        let mut inputs = super::inputs(&top, &[]);
        for input in declared_inputs(&top).filter(|input| !inputs.has(&input.key)).collect::<Vec<_>>() {
            inputs.take_given(&input.key, self.choices.inputs);
        }
        for input in job.get("with").map_or(&[][..], Node::entries) {
            inputs.fill(&input.key, input.node.text().unwrap_or_default(), caller, self.choices.inputs);
        }
        let renamed = job.get("secrets").map_or(&[][..], Node::entries).iter();
        let renamed =
            renamed.filter_map(|own| Some((own.key.to_string(), expression::fill(own.node.text()?, caller).ok()?)));
        let mut start = State {
            service: caller.service.with_secrets(renamed),
            inputs,
            workspace: caller.workspace.clone(),
            is_rehearsal: caller.is_rehearsal,
            ..State::default()
        };
        if let Some(only) = only {
            let (inner, rest) = find_job(&top, only)?;
            return self.job(&top, inner, &format!("{name}/{}", inner.key), start, rest);
        }
        let mut code = 0;
        for inner in in_order(&top)? {
            self.count += 1;
            if self.count > JOBS {
                return Err(Diagnostic::exceeded(format!("the called workflows have more than {JOBS} jobs"))
                    .at(&uses.at)
                    .into());
            }
            start.has_failed = needs(inner)
                .any(|name| start.needs.get(&format!("{name}.result")).is_some_and(|result| result != "success"));
            let condition = expression::read_condition(inner.node.text_of("if").unwrap_or("true"), &start);
            // What only the service knows decides nothing here, as for the job that the caller names.
            let runs =
                condition.map_or(!start.has_failed, |holds| holds.value || (holds.may_change && start.is_rehearsal));
            let own = State { has_failed: false, ..start.clone() };
            let ended = runs.then(|| self.job(&top, inner, &format!("{name}/{}", inner.key), own, None)).transpose()?;
            let result = ended.as_ref().map_or("skipped", |ended| if ended.code == 0 { "success" } else { "failure" });
            start.needs.insert(format!("{}.result", inner.key), result.to_owned());
            if let Some(Finished { code: own, outputs }) = ended {
                code = if code == 0 { own } else { code };
                start
                    .needs
                    .extend(outputs.into_iter().map(|(name, value)| (format!("{}.outputs.{name}", inner.key), value)));
            }
        }
        Ok(Finished { code, outputs: self.outputs(&top, &start) })
    }

    fn outputs(&mut self, top: &Node, ended: &State) -> Cell {
        let mut outputs = Cell::new();
        for output in top.path(&["on", "workflow_call", "outputs"]).map_or(&[][..], Node::entries) {
            match expression::fill(output.node.text_of("value").unwrap_or_default(), ended) {
                Ok(value) => drop(outputs.insert(output.key.to_string(), value)),
                Err(what) => self.report.push(
                    Diagnostic::warning(
                        Code::NotFollowed,
                        format!("this output stays empty, since {what} is not known"),
                    )
                    .at(&output.at),
                ),
            }
        }
        outputs
    }
}

impl Values {
    /// Sets an input from an expression, or from the caller's `--input` where that cannot be worked out.
    pub fn fill(&mut self, name: &str, text: &str, state: &State, given: &[(String, String)]) {
        match expression::read(text, state) {
            Ok(reading) => self.set(name, reading.value, reading.may_change),
            Err(_) => self.take_given(name, given),
        }
    }

    fn take_given(&mut self, name: &str, given: &[(String, String)]) {
        match given.iter().rfind(|(other, _)| other == name) {
            Some((_, value)) => self.set(name, value.clone(), false),
            None => self.forget(name),
        }
    }
}

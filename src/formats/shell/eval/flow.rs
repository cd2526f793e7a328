//! Lists, conditions, loops and pipes.

use brush_parser::ast::CaseItemPostAction;

use super::state::{Function, Item, State};
use super::{Dialect, Jump, Shell};
use crate::formats::shell::syntax::{Arm, Link, Node, Operand, Part, Word};
use crate::formats::shell::text::{Status, Text};
use crate::formats::shell::world::Certainty;

impl Shell<'_> {
    pub(super) fn node(&mut self, node: &Node) {
        if !self.goes_on() {
            return;
        }
        self.nested(|shell| shell.dispatch(node));
        let is_command = matches!(
            node,
            Node::Simple(_) | Node::Pipeline(_) | Node::Subshell(_) | Node::Test(_) | Node::Arithmetic(_)
        );
        if is_command
            && self.state.options.exits_on_error
            && !self.context.is_tested
            && self.state.status.holds() == Some(false)
        {
            self.jump(Jump::Exit);
        }
    }

    fn dispatch(&mut self, node: &Node) {
        match node {
            Node::Sequence(nodes) if nodes.is_empty() => self.state.status = Status::SUCCESS,
            Node::Sequence(nodes) => nodes.iter().for_each(|node| self.node(node)),
            Node::Chain(first, rest) => self.chain(first, rest),
            Node::Pipeline(nodes) => self.pipeline(nodes),
            Node::Not(node) => self.state.status = self.tested(node, true).holds().map(|holds| !holds).into(),
            Node::Simple(simple) => self.simple(simple),
            Node::Redirected(node, redirects, place) => {
                self.context.place = place.clone();
                self.redirected(redirects, |shell| shell.node(node));
            }
            Node::Subshell(node) => self.subshell(|shell| shell.node(node)),
            Node::If(arms, otherwise) => self.conditional(arms, otherwise),
            Node::Case(word, arms) => {
                let subject = self.text(&word.parts);
                self.case(&subject, arms);
            }
            Node::For { name, values, body } => self.for_each(name, values.as_deref(), body),
            Node::While { condition, body, step } => self.repeat(condition, body, step.as_deref()),
            Node::Function(name, body) => {
                self.state.functions.insert(name.clone(), Function(Some(body.clone())));
                self.state.status = Status::SUCCESS;
            }
            Node::Test(test) => {
                let holds = self.extended_test(test);
                self.state.status = self.if_bash(holds).into();
            }
            Node::Arithmetic(word) => self.state.status = self.number(&word.parts).map(|number| number != 0).into(),
            Node::Broken(gap, place) => {
                self.context.place = place.clone();
                self.print(&Text::unknown());
                self.gap(gap.clone());
            }
        }
    }

    /// The result of a test that only bash understands.
    pub(super) fn if_bash(&self, holds: Option<bool>) -> Option<bool> {
        holds.filter(|holds| !holds || self.context.dialect == Dialect::Bash)
    }

    fn tested(&mut self, node: &Node, may_fail: bool) -> Status {
        self.nested(|shell| {
            shell.context.is_tested = true;
            if may_fail && shell.context.certainty == Certainty::Sure {
                shell.context.certainty = Certainty::MayFail;
            }
            shell.node(node);
        });
        self.state.status
    }

    /// Whether a fallback ends in failure, as `|| exit 1` and `|| die` do.
    fn ends_in_failure(&self, node: &Node, calls: usize) -> bool {
        match node {
            Node::Sequence(nodes) => nodes.last().is_some_and(|last| self.ends_in_failure(last, calls)),
            Node::Chain(_, rest) => {
                rest.last().is_some_and(|(link, last)| *link == Link::And && self.ends_in_failure(last, calls))
            }
            Node::Subshell(node) | Node::Redirected(node, ..) => self.ends_in_failure(node, calls),
            Node::Simple(simple) => {
                let bare = |index: usize| match simple.words.get(index) {
                    Some(Operand::Word(Word { parts, .. })) => match &parts[..] {
                        [Part::Bare(text)] => text.known().unwrap_or_default(),
                        _ => "",
                    },
                    _ => "",
                };
                match self.state.functions.get(bare(0)) {
                    Some(Function(Some(body))) => calls < 2 && self.ends_in_failure(body, calls + 1),
                    _ => ["exit", "return", "false"].contains(&bare(0)) && bare(1) != "0",
                }
            }
            _ => false,
        }
    }

    fn chain(&mut self, first: &Node, rest: &[(Link, Node)]) {
        let last_fallback = rest.iter().rposition(|(link, node)| *link == Link::Or && !self.ends_in_failure(node, 0));
        self.tested(first, last_fallback.is_some());
        let mut rest = rest.iter().enumerate().peekable();
        while let Some((index, (link, node))) = rest.next().filter(|_| self.goes_on()) {
            let run = |shell: &mut Self, index: usize, node: &Node, is_last: bool| match is_last {
                true => shell.node(node),
                false => _ = shell.tested(node, last_fallback.is_some_and(|last| index < last)),
            };
            let before = self.state.status;
            if *link == Link::And && before.is_fine() {
                run(self, index, node, rest.peek().is_none());
                if self.state.status == Status::SUCCESS {
                    self.state.status = before;
                }
                continue;
            }
            // All that `&&` joins to an unknown condition runs on the one way where it holds.
            let mut group = vec![(index, node)];
            while let Some((index, (_, node))) = rest.next_if(|(_, (next, _))| *link == Link::And && *next == Link::And)
            {
                group.push((index, node));
            }
            let last = rest.peek().is_none().then_some(index + group.len() - 1);
            self.branch(before, |shell, holds| {
                if holds != (*link == Link::And) {
                    return;
                }
                for (position, (index, node)) in group.iter().enumerate() {
                    match shell.state.status {
                        status if position == 0 || status.is_fine() => run(shell, *index, node, last == Some(*index)),
                        status if shell.goes_on() => shell.branch(status, |shell, holds| {
                            if holds {
                                run(shell, *index, node, last == Some(*index));
                            }
                        }),
                        _ => {}
                    }
                }
            });
        }
    }

    fn pipeline(&mut self, nodes: &[Node]) {
        let Some((last, feeders)) = nodes.split_last() else { return };
        let (mut statuses, mut outer_input) = (Vec::new(), None);
        for node in feeders {
            let output = self.capture(|shell| shell.subshell(|shell| shell.node(node)));
            statuses.push(self.state.status);
            outer_input.get_or_insert(self.state.input.replace(output));
        }
        self.subshell(|shell| shell.node(last));
        self.state.input = outer_input.flatten();
        for status in statuses.into_iter().rev().filter(|_| self.state.options.fails_with_pipe) {
            if self.state.status.is_fine() && status != Status::SUCCESS {
                self.state.status = status;
            }
        }
    }

    fn conditional(&mut self, mut arms: &[(Node, Node)], otherwise: &Node) {
        while let [(condition, body), rest @ ..] = arms {
            // `if ! command; then exit 1; fi` tolerates nothing.
            let status = match condition {
                Node::Not(inner) if self.ends_in_failure(body, 0) => {
                    self.state.status = self.tested(inner, false).holds().map(|holds| !holds).into();
                    self.state.status
                }
                _ => self.tested(condition, !self.ends_in_failure(otherwise, 0)),
            };
            if !self.goes_on() {
                return;
            }
            if status.holds() != Some(false) {
                let status = status.holds().into();
                return self.branch(
                    status,
                    |shell, holds| if holds { shell.node(body) } else { shell.conditional(rest, otherwise) },
                );
            }
            arms = rest;
        }
        self.node(otherwise);
    }

    fn case(&mut self, subject: &Text, mut arms: &[Arm]) {
        while let ([arm, rest @ ..], true) = (arms, self.goes_on()) {
            let results: Vec<Option<bool>> =
                arm.patterns.iter().map(|pattern| self.matches(subject, &pattern.parts)).collect();
            if results.iter().all(|result| *result == Some(false)) {
                arms = rest;
                continue;
            }
            return self.branch(results.contains(&Some(true)).then_some(true).into(), |shell, holds| {
                if !holds {
                    return shell.case(subject, rest);
                }
                for (index, arm) in arms.iter().enumerate() {
                    shell.node(&arm.body);
                    match arm.then {
                        CaseItemPostAction::UnconditionallyExecuteNextCaseItem => continue,
                        CaseItemPostAction::ContinueEvaluatingCases => {
                            _ = shell.nested(|shell| shell.case(subject, &arms[index + 1..]))
                        }
                        CaseItemPostAction::ExitCase => {}
                    }
                    break;
                }
            });
        }
        self.state.status = Status::SUCCESS;
    }

    fn round(&mut self, body: &Node) {
        let (mark, level) = (self.parked.len(), self.context.loops);
        self.node(body);
        self.land(mark, |jump| jump == Jump::Continue(level));
    }

    /// For a loop that runs an unknown number of times: takes in the state at the start of the last round, and says
    /// whether another round would show nothing new.
    fn has_settled(&mut self, last: &mut Option<State>) -> bool {
        last.iter().for_each(|last| self.state.merge(last));
        let now = self.copy();
        last.replace(now).is_some_and(|last| last == self.state)
    }

    fn for_each(&mut self, name: &str, values: Option<&[Word]>, body: &Node) {
        let items: Vec<Item> = match values {
            Some(words) => self.items(words),
            None => self.state.parameters.clone(),
        };
        self.context.loops += 1;
        let (mark, level) = (self.parked.len(), self.context.loops);
        self.state.status = Status::SUCCESS;
        for item in items {
            let round = |shell: &mut Self| {
                shell.state.set(name, item.text.clone());
                shell.round(body);
            };
            let mut last = None;
            while item.is_loose && self.goes_on() && !self.has_settled(&mut last) {
                self.branch(
                    Status::Unknown,
                    |shell, holds| if holds { round(shell) } else { shell.state.status = Status::SUCCESS },
                );
            }
            if !item.is_loose && self.goes_on() {
                round(self);
            }
        }
        self.land(mark, |jump| jump == Jump::Break(level));
    }

    fn repeat(&mut self, condition: &Node, body: &Node, step: Option<&Node>) {
        self.context.loops += 1;
        let (mark, level) = (self.parked.len(), self.context.loops);
        let (mut status, mut last) = (Status::SUCCESS, None);
        while self.goes_on() {
            if self.parked.len() > mark && self.has_settled(&mut last) {
                self.is_live = false;
                break;
            }
            let holds = self.tested(condition, true).holds();
            self.state.status = status;
            match holds {
                Some(false) => break,
                None if self.is_live => self.park(Jump::Break(level)),
                _ => {}
            }
            self.round(body);
            status = self.state.status;
            if let Some(step) = step {
                self.tested(step, false);
            }
        }
        self.land(mark, |jump| jump == Jump::Break(level));
    }
}

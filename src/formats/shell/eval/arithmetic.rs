//! `$((...))`. `None` is a number that is not known.

use brush_parser::ast::{
    ArithmeticExpr as Expr, ArithmeticTarget, BinaryOperator, UnaryAssignmentOperator, UnaryOperator,
};

use super::state::Item;
use super::{STEP_BYTES, Shell};
use crate::formats::shell::syntax::{self, Part};
use crate::formats::shell::text::{Status, Text};

/// Stands for the unknown parts of an expression, so that its assignments are still seen.
const UNKNOWN: &str = "RANDOM";

fn binary(operator: BinaryOperator, left: i64, right: i64) -> Option<i64> {
    use BinaryOperator::*;
    Some(match operator {
        Power => left.wrapping_pow(u32::try_from(right).ok()?),
        Multiply => left.wrapping_mul(right),
        Divide => left.checked_div(right)?,
        Modulo => left.checked_rem(right)?,
        Comma => right,
        Add => left.wrapping_add(right),
        Subtract => left.wrapping_sub(right),
        ShiftLeft => left.checked_shl(u32::try_from(right).ok()?)?,
        ShiftRight => left.checked_shr(u32::try_from(right).ok()?)?,
        LessThan => (left < right).into(),
        LessThanOrEqualTo => (left <= right).into(),
        GreaterThan => (left > right).into(),
        GreaterThanOrEqualTo => (left >= right).into(),
        Equals => (left == right).into(),
        NotEquals => (left != right).into(),
        BitwiseAnd => left & right,
        BitwiseXor => left ^ right,
        BitwiseOr => left | right,
        LogicalAnd => (left != 0 && right != 0).into(),
        LogicalOr => (left != 0 || right != 0).into(),
    })
}

impl Shell<'_> {
    pub(super) fn number(&mut self, parts: &[Part]) -> Option<i64> {
        let text = self.text(parts);
        self.calculate(&text)
    }

    pub(super) fn calculate(&mut self, text: &Text) -> Option<i64> {
        let plain = crate::model::wording::join(text.stretches(), UNKNOWN);
        let plain = plain.trim();
        if let Some(number) = plain.parse::<i64>().ok().filter(|number| number.to_string() == plain) {
            return Some(number);
        }
        self.spend(10 * STEP_BYTES).then_some(())?;
        let expression = syntax::arithmetic(&plain.replace('"', ""))?;
        self.expression(&expression).filter(|_| text.known().is_some())
    }

    fn load(&mut self, target: &ArithmeticTarget) -> Option<i64> {
        let ArithmeticTarget::Variable(name) = target else { return None };
        match self.lookup(name).first() {
            Some(item) => item.text.known().and_then(|_| self.calculate(&item.text)),
            None => Some(0),
        }
    }

    fn store(&mut self, target: &ArithmeticTarget, number: Option<i64>) -> Option<i64> {
        match target {
            ArithmeticTarget::Variable(name) => {
                self.state.set(name, number.map_or_else(Text::unknown, |number| Text::from(number.to_string())))
            }
            ArithmeticTarget::ArrayElement(name, _) => self.state.set_items(name, vec![Item::any()]),
        }
        number
    }

    /// Evaluates one of two things, or both if it is not known which.
    fn choose(&mut self, condition: &Expr, mut then: impl FnMut(&mut Self, bool) -> Option<i64>) -> Option<i64> {
        let (status, mut results) = (Status::from(self.expression(condition).map(|number| number != 0)), Vec::new());
        self.branch(status, |shell, holds| results.push(then(shell, holds)));
        results.into_iter().reduce(|one, other| one.filter(|_| one == other))?
    }

    fn expression(&mut self, expression: &Expr) -> Option<i64> {
        self.nested(|shell| match expression {
            Expr::Literal(number) => Some(*number),
            Expr::Reference(target) => shell.load(target),
            Expr::UnaryOp(operator, inner) => shell.expression(inner).map(|number| match operator {
                UnaryOperator::UnaryPlus => number,
                UnaryOperator::UnaryMinus => number.wrapping_neg(),
                UnaryOperator::BitwiseNot => !number,
                UnaryOperator::LogicalNot => (number == 0).into(),
            }),
            Expr::BinaryOp(operator @ (BinaryOperator::LogicalAnd | BinaryOperator::LogicalOr), left, right) => shell
                .choose(left, |shell, holds| match holds == matches!(operator, BinaryOperator::LogicalAnd) {
                    true => shell.expression(right).map(|number| (number != 0).into()),
                    false => Some(holds.into()),
                }),
            Expr::BinaryOp(operator, left, right) => {
                let (left, right) = (shell.expression(left), shell.expression(right));
                binary(*operator, left?, right?)
            }
            Expr::Conditional(condition, yes, no) => {
                shell.choose(condition, |shell, holds| shell.expression(if holds { yes } else { no }))
            }
            Expr::Assignment(target, value) => {
                let number = shell.expression(value);
                shell.store(target, number)
            }
            Expr::BinaryAssignment(operator, target, value) => {
                let both = shell.load(target).zip(shell.expression(value));
                shell.store(target, both.and_then(|(left, right)| binary(*operator, left, right)))
            }
            Expr::UnaryAssignment(operator, target) => {
                use UnaryAssignmentOperator::*;
                let before = shell.load(target);
                let step = if matches!(operator, PrefixIncrement | PostfixIncrement) { 1 } else { -1 };
                let after = shell.store(target, before.map(|number| number.wrapping_add(step)));
                if matches!(operator, PrefixIncrement | PrefixDecrement) { after } else { before }
            }
        })?
    }
}

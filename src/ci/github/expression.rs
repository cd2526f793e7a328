//! GitHub Actions expressions: the github-actions-expressions crate's language, over what is known of a job.

use github_actions_expressions::call::{Call, Function};
use github_actions_expressions::op::{BinExpr, BinOp};
use github_actions_expressions::{Evaluation, Expr, SpannedExpr};

use crate::model::{limits, wording};

/// GitHub's own limit on an expression.
const LENGTH: usize = 21_000;

#[derive(Clone, Debug)]
pub struct Value {
    pub inner: Evaluation,
    /// A number as the workflow has it, so that 3.10 stays 3.10.
    written: Option<String>,
}

impl From<Evaluation> for Value {
    fn from(inner: Evaluation) -> Self {
        Self { inner, written: None }
    }
}

impl Value {
    pub fn of_text(text: &str) -> Self {
        Evaluation::String(text.to_owned()).into()
    }

    /// A YAML scalar, whose type its text tells.
    pub fn of_scalar(text: &str) -> Self {
        match (text, text.parse().ok().filter(|number: &f64| number.is_finite())) {
            ("true" | "True" | "TRUE", _) => Evaluation::Boolean(true).into(),
            ("false" | "False" | "FALSE", _) => Evaluation::Boolean(false).into(),
            (_, Some(number)) => Self { inner: Evaluation::Number(number), written: Some(text.to_owned()) },
            _ => Self::of_text(text),
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self.inner, Evaluation::Number(_))
    }

    fn text(&self) -> String {
        self.written.clone().unwrap_or_else(|| self.inner.sema().to_string())
    }
}

/// What cannot be honoured here.
#[derive(Debug, PartialEq)]
pub enum Unsupported {
    /// By its path, such as `inputs` and `name`.
    Property(Vec<String>),
    Other(String),
}

impl From<&str> for Unsupported {
    fn from(what: &str) -> Self {
        Self::Other(what.to_owned())
    }
}

impl std::fmt::Display for Unsupported {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Property(path) => write!(f, "`{}`", path.join(".")),
            Self::Other(what) => what.fmt(f),
        }
    }
}

pub trait Context {
    /// The value at a path such as `matrix.python`, or `None` if it cannot be known here.
    fn property(&self, path: &[String]) -> Option<Value>;
    /// Whether the value may be another by the time that a step runs.
    fn may_change(&self, path: &[String]) -> bool;
    /// Whether nothing has run yet, so that what may change is still empty.
    fn is_rehearsal(&self) -> bool;
    fn has_failed(&self) -> bool;
}

/// A result, and whether it may be another once the job runs.
pub struct Reading<T> {
    pub value: T,
    pub may_change: bool,
}

/// `text` with each `${{ }}` replaced. Fails with what cannot be honoured.
pub fn fill(text: &str, context: &dyn Context) -> Result<String, Unsupported> {
    read(text, context).map(|reading| reading.value)
}

pub fn read(mut text: &str, context: &dyn Context) -> Result<Reading<String>, Unsupported> {
    let (mut filled, mut evaluator) = (String::new(), Evaluator::new(context));
    while let Some((before, inner)) = text.split_once("${{") {
        let mut is_quoted = false;
        let end = inner.char_indices().find(|(at, c)| {
            is_quoted ^= *c == '\'';
            !is_quoted && inner[*at..].starts_with("}}")
        });
        let (end, _) = end.ok_or_else(|| invalid(inner))?;
        filled += &(before.to_owned() + &evaluator.whole(&inner[..end])?.text());
        text = &inner[end + 2..];
        if filled.len() as u64 > limits::TEXT_BYTES {
            return Err("an expression whose value is this long".into());
        }
    }
    Ok(Reading { value: filled + text, may_change: evaluator.may_change })
}

/// The members of the object that `text`, which is one `${{ }}`, gives.
pub fn map(text: &str, context: &dyn Context) -> Result<Vec<(String, String)>, Unsupported> {
    let inner =
        text.trim().strip_prefix("${{").and_then(|inner| inner.strip_suffix("}}")).ok_or_else(|| invalid(text))?;
    let mut evaluator = Evaluator::new(context);
    match evaluator.whole(inner)?.inner {
        Evaluation::Object(members) => {
            let sorted = std::collections::BTreeMap::from_iter(members);
            Ok(sorted.into_iter().map(|(name, value)| (name, Value::from(value).text())).collect())
        }
        _ if evaluator.may_change && context.is_rehearsal() => Ok(Vec::new()),
        _ => Err(Unsupported::Other(format!("`{}`, which gives no map", wording::headline(text)))),
    }
}

/// Whether a step with this `if` runs. Without a status function it runs only while all is well.
pub fn condition(text: &str, context: &dyn Context) -> Result<bool, Unsupported> {
    read_condition(text, context).map(|reading| reading.value)
}

pub fn read_condition(text: &str, context: &dyn Context) -> Result<Reading<bool>, Unsupported> {
    let inner = text.trim().strip_prefix("${{").and_then(|inner| inner.strip_suffix("}}"));
    let bare = inner.filter(|inner| !inner.contains("${{")).unwrap_or(text);
    // Expressions within other text make a string, which holds unless it is empty.
    if bare.contains("${{") {
        let Reading { value, may_change } = read(text, context)?;
        return Ok(Reading { value: !value.is_empty() && !context.has_failed(), may_change });
    }
    let mut evaluator = Evaluator::new(context);
    let holds = evaluator.whole(bare)?.inner.as_boolean();
    let has_status =
        ["success(", "failure(", "always(", "cancelled("].iter().any(|call| bare.to_lowercase().contains(call));
    Ok(Reading { value: holds && (has_status || !context.has_failed()), may_change: evaluator.may_change })
}

fn invalid(text: &str) -> Unsupported {
    Unsupported::Other(format!("the expression at `{}`", wording::headline(text)))
}

/// What `key` names in a list or an object. Null if nothing.
fn member(of: &Evaluation, key: &str) -> Evaluation {
    let member = match of {
        Evaluation::Array(items) => key.parse().ok().and_then(|index: usize| items.get(index)),
        Evaluation::Object(map) => map.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value),
        _ => None,
    };
    member.cloned().unwrap_or(Evaluation::Null)
}

fn members(of: Evaluation) -> Vec<Evaluation> {
    match of {
        Evaluation::Array(items) => items,
        Evaluation::Object(map) => std::collections::BTreeMap::from_iter(map).into_values().collect(),
        _ => Vec::new(),
    }
}

struct Evaluator<'c> {
    context: &'c dyn Context,
    depth: usize,
    may_change: bool,
}

impl<'c> Evaluator<'c> {
    fn new(context: &'c dyn Context) -> Self {
        Self { context, depth: 0, may_change: false }
    }

    fn whole(&mut self, text: &str) -> Result<Value, Unsupported> {
        let parsed = (text.len() <= LENGTH).then(|| Expr::parse(text).ok()).flatten();
        self.value(&parsed.ok_or_else(|| invalid(text))?)
    }

    fn value(&mut self, expression: &SpannedExpr) -> Result<Value, Unsupported> {
        self.depth += 1;
        let value = match &expression.inner {
            _ if self.depth > 2 * limits::YAML_DEPTH => Err("an expression that nests this deeply".into()),
            Expr::Call(call) => self.call(call, expression.origin.raw),
            Expr::Context(context) => self.path(&context.parts),
            Expr::Identifier(_) => self.path(std::slice::from_ref(expression)),
            Expr::BinExpr(binary) => self.binary(binary),
            Expr::UnExpr { expr, .. } => {
                self.value(expr).map(|value| Evaluation::Boolean(!value.inner.as_boolean()).into())
            }
            _ => expression.consteval().map(Value::from).ok_or_else(|| invalid(expression.origin.raw)),
        };
        self.depth -= 1;
        value
    }

    fn binary(&mut self, BinExpr { lhs, op, rhs }: &BinExpr) -> Result<Value, Unsupported> {
        let left = self.value(lhs)?;
        let is_settled = matches!((op, left.inner.as_boolean()), (BinOp::And, false) | (BinOp::Or, true));
        // An operand that may yet count must be known before the first step runs.
        if is_settled && !self.may_change {
            return Ok(left);
        }
        let right = self.value(rhs)?;
        let (one, other) = (left.inner.sema(), right.inner.sema());
        let holds = match op {
            BinOp::And | BinOp::Or => return Ok(if is_settled { left } else { right }),
            BinOp::Eq => one == other,
            BinOp::Neq => one != other,
            BinOp::Gt => one > other,
            BinOp::Ge => one >= other,
            BinOp::Lt => one < other,
            BinOp::Le => one <= other,
        };
        Ok(Evaluation::Boolean(holds).into())
    }

    /// `None` for a star.
    fn key(&mut self, part: &SpannedExpr) -> Result<Option<String>, Unsupported> {
        Ok(match &part.inner {
            Expr::Identifier(name) => Some(name.as_str().to_owned()),
            Expr::Index(index) if !matches!(index.inner, Expr::Star) => Some(self.value(index)?.text()),
            _ => None,
        })
    }

    fn path(&mut self, parts: &[SpannedExpr]) -> Result<Value, Unsupported> {
        let head = parts.first().filter(|head| !matches!(head.inner, Expr::Identifier(_)));
        let keys = parts.iter().skip(usize::from(head.is_some())).map(|part| self.key(part));
        let mut keys: Vec<Option<String>> = keys.collect::<Result<_, _>>()?;
        let mut value = match head {
            Some(head) => self.value(head)?,
            None => {
                let path: Vec<String> =
                    keys.drain(..keys.iter().take_while(|key| key.is_some()).count()).flatten().collect();
                self.may_change |= self.context.may_change(&path);
                self.context.property(&path).ok_or(Unsupported::Property(path))?
            }
        };
        let mut is_spread = false;
        for key in keys {
            let all = if is_spread { members(value.inner) } else { vec![value.inner] };
            let was_spread = is_spread;
            is_spread |= key.is_none();
            value = Value::from(match key {
                None => Evaluation::Array(all.into_iter().flat_map(members).collect()),
                Some(key) if !was_spread => all.first().map_or(Evaluation::Null, |only| member(only, &key)),
                Some(key) => Evaluation::Array(
                    all.iter()
                        .map(|item| member(item, &key))
                        .filter(|member| !matches!(member, Evaluation::Null))
                        .collect(),
                ),
            });
        }
        Ok(value)
    }

    fn call(&mut self, call: &Call, written: &str) -> Result<Value, Unsupported> {
        let name = written.trim_start_matches(['(', ' ']).split('(').next().unwrap_or_default().trim();
        self.may_change |= matches!(call.func, Function::Success | Function::Failure);
        let holds = match call.func {
            Function::Always => true,
            Function::Cancelled => false,
            Function::Success => !self.context.has_failed(),
            Function::Failure => self.context.has_failed(),
            Function::HashFiles => return Err(Unsupported::Other(format!("the function `{name}`"))),
            _ => return self.computed(name, call),
        };
        Ok(Evaluation::Boolean(holds).into())
    }

    /// The crate computes only with constants, so the call is written again with its arguments' values.
    fn computed(&mut self, name: &str, call: &Call) -> Result<Value, Unsupported> {
        let mut constants = Vec::new();
        for argument in &call.args {
            let Value { inner, written } = self.value(argument)?;
            let inner = written.filter(|_| matches!(call.func, Function::Format)).map_or(inner, Evaluation::String);
            let json: serde_json::Value = inner.try_into().map_err(|()| invalid(argument.origin.raw))?;
            constants.push(format!("fromJSON('{}')", json.to_string().replace('\'', "''")));
        }
        let text = format!("{name}({})", constants.join(", "));
        let parsed = (text.len() as u64 <= limits::TEXT_BYTES / 64).then(|| Expr::parse(&text).ok()).flatten();
        let waits = self.may_change && self.context.is_rehearsal();
        let value = parsed.and_then(|call| call.consteval()).or(waits.then_some(Evaluation::Null));
        value.map(Value::from).ok_or_else(|| Unsupported::Other(format!("`{name}` with these arguments")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Failed;

    impl Context for Failed {
        fn property(&self, path: &[String]) -> Option<Value> {
            (path == ["matrix", "cc"]).then(|| Value::of_text("GCC"))
        }
        fn may_change(&self, _: &[String]) -> bool {
            false
        }
        fn is_rehearsal(&self) -> bool {
            false
        }
        fn has_failed(&self) -> bool {
            true
        }
    }

    #[test]
    fn values_of_different_types_compare_as_numbers() {
        for holds in
            ["null == false", "'1' == true", "3.10 == '3.1'", "true != 'true'", "'10' < '9'", "!0", "'0'", "'a' != 0"]
        {
            assert_eq!(condition(&format!("always() && {holds}"), &Failed), Ok(true), "{holds}");
        }
    }

    #[test]
    fn an_operand_that_can_never_count_need_not_be_known() {
        assert_eq!(condition("matrix.cc == 'msvc' && (secrets.A || hashFiles('b'))", &Failed), Ok(false));
        assert_eq!(condition("false && secrets.A || secrets.B", &Failed).unwrap_err().to_string(), "`secrets.B`");
        assert_eq!(condition("success() && secrets.A", &Failed).unwrap_err().to_string(), "`secrets.A`");
    }

    #[test]
    fn lists_and_objects_come_from_json() {
        let filled = |text: &str| fill(&format!("${{{{ {text} }}}}"), &Failed).unwrap();
        assert_eq!(filled(r#"join(fromJSON('[{"v": 1}, {"v": "b"}]').*.v, '+')"#), "1+b");
        assert_eq!(filled(r#"fromJSON('{"GCC": [7, 8]}')[matrix.cc][1]"#), "8");
        assert_eq!(filled(r#"contains(fromJSON('["gcc-12", "clang"]'), matrix.cc)"#), "false");
        assert!(fill(&format!("${{{{ 0{} }}}}", "||0".repeat(5000)), &Failed).is_err());
    }

    #[test]
    fn evaluates_as_github_documents() {
        let filled = fill(
            "${{matrix.cc == 'gcc' && 'it''s }}' || 'no'}}/${{ format('{0}!', matrix['cc']) }}/${{ !(10 > 9) }}",
            &Failed,
        );
        assert_eq!(filled.unwrap(), "it's }}/GCC!/false");
        assert_eq!(fill("${{ secrets.TOKEN }}", &Failed).unwrap_err().to_string(), "`secrets.TOKEN`");
        assert_eq!(fill("${{ hashFiles('x') }}", &Failed).unwrap_err().to_string(), "the function `hashFiles`");
        assert_eq!(
            [condition("matrix.cc", &Failed), condition("${{ always() && matrix.cc }}", &Failed)],
            [Ok(false), Ok(true)]
        );
    }
}

//! The values of expressions, as far as they are known.

use super::Follower;
use super::expression::{Comparison, Expression};
use super::follow::YIELDED;
use super::state::Value;

fn of_test(test: Option<bool>) -> Value {
    test.map_or(Value::Unknown, Value::Bool)
}

/// `text` with each `mark` replaced by the next of `values`.
fn filled(text: &str, mark: &str, values: &[Value]) -> Option<Value> {
    let (mut parts, mut values) = (text.split(mark), values.iter());
    let first = parts.next()?.to_owned();
    let whole = parts.try_fold(first, |all, part| Some(all + values.next()?.as_path()? + part))?;
    (values.next().is_none() && !text.replace(mark, "").contains(['%', '{'])).then(|| Value::text(whole))
}

pub fn joined(folder: &str, name: &str) -> String {
    if name.starts_with('/') || folder.is_empty() {
        name.to_owned()
    } else {
        format!("{}/{name}", folder.trim_end_matches('/'))
    }
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| if folder.is_empty() { "/" } else { folder })
}

fn binary(left: &Value, sign: char, right: &Value) -> Option<Value> {
    match (left, sign, right) {
        (Value::Text(left), '+', Value::Text(right)) => Some(Value::text(format!("{left}{right}"))),
        (Value::List(left), '+', Value::List(right)) => Some(Value::list(left.iter().chain(right.iter()).cloned())),
        (Value::Text(text), '%', Value::List(values)) => filled(text, "%s", values),
        (Value::Text(text), '%', value) => filled(text, "%s", std::slice::from_ref(value)),
        (Value::Path(folder), '/', name) => {
            Some(Value::Path(Value::text(joined(folder, name.as_path()?)).as_path()?.into()))
        }
        _ => None,
    }
}

fn contains(whole: &Value, part: &Value) -> Option<bool> {
    match (whole, part) {
        (Value::Text(whole), Value::Text(part)) => Some(whole.contains(&**part)),
        (Value::List(items), _) => items.iter().try_fold(false, |is_in, item| Some(is_in || item.equals(part)?)),
        _ => None,
    }
}

impl Follower<'_, '_> {
    pub(super) fn evaluate(&mut self, expression: &Expression) -> Value {
        self.steps_left = self.steps_left.saturating_sub(1);
        let is_reached = self.state.is_some() && self.steps_left > 0;
        is_reached.then(|| self.known(expression)).flatten().unwrap_or(Value::Unknown)
    }

    fn known(&mut self, expression: &Expression) -> Option<Value> {
        Some(match expression {
            Expression::Name(name) => self.get(name).or_else(|| super::standard::built_in(name))?,
            Expression::Text(text) => Value::text(text),
            Expression::Format(text) => {
                let mut parts = text.split('{');
                let first = parts.next()?.to_owned();
                Value::text(parts.try_fold(first, |all, part| {
                    let (name, rest) = part.split_once('}')?;
                    Some(all + self.get(name)?.as_path()? + rest)
                })?)
            }
            Expression::Number(number) => Value::Number(*number),
            Expression::List(items) => Value::list(self.items(items)?),
            Expression::Attribute(object, name) => {
                let object = self.evaluate(object);
                self.attribute(&object, name)
            }
            Expression::Call(function, arguments) => return self.called(function, arguments),
            Expression::Index(list, index) | Expression::From(list, index) => {
                let (Value::List(items), Value::Number(index)) = (self.evaluate(list), self.evaluate(index)) else {
                    self.may_raise();
                    return None;
                };
                let place =
                    usize::try_from(index).ok().or_else(|| items.len().checked_add_signed(index.try_into().ok()?))?;
                match expression {
                    Expression::From(..) => Value::list(items.iter().skip(place).cloned()),
                    _ => items.get(place)?.clone(),
                }
            }
            Expression::Not(inner) => Value::Bool(!self.evaluate(inner).truth()?),
            Expression::Logical(left, is_or, right) => {
                let left = self.evaluate(left);
                let mut second = None;
                let value = self.branch(left.truth(), |follower, truth| match truth == *is_or {
                    true => left.clone(),
                    false => second.insert(follower.evaluate(right)).clone(),
                });
                // `unknown and False` is false either way.
                let is_decided =
                    left.truth().is_none() && !is_or && second.is_some_and(|own| own == Value::Bool(false));
                if is_decided { Value::Bool(false) } else { value }
            }
            Expression::Compare(left, kind, right) => match (self.evaluate(left), kind, self.evaluate(right)) {
                (left, Comparison::Equal, right) => of_test(left.equals(&right)),
                (Value::Text(name), Comparison::In, Value::Standard(own)) if &*own == "os.environ" => {
                    of_test(self.is_unset(&name).then_some(false))
                }
                (left, Comparison::In, right) => of_test(contains(&right, &left)),
                _ => return None,
            },
            Expression::Binary(left, sign, right) => binary(&self.evaluate(left), *sign, &self.evaluate(right))?,
            Expression::Choice { test, then, otherwise } => {
                let test = self.evaluate(test).truth();
                self.branch(test, |follower, is_met| follower.evaluate(if is_met { then } else { otherwise }))
            }
            Expression::Comprehension { item, name, items, test } => {
                let Value::List(items) = self.evaluate(items) else { return None };
                let scope = self.new_scope();
                self.frame.scopes.push(scope);
                // A generator may never get to an item, so what one raises is not sure.
                let (before, mut all) = (self.state.clone(), Some(Vec::new()));
                for own in items.iter() {
                    self.set(name, own.clone());
                    match test.as_ref().map_or(Some(true), |test| self.evaluate(test).truth()) {
                        Some(true) => all = all.map(|all| [all, vec![self.evaluate(item)]].concat()),
                        Some(false) => {}
                        None => all = None,
                    }
                }
                self.frame.scopes.pop();
                self.state = self.state.take().or(before);
                Value::list(all?)
            }
            Expression::Yield(item) => {
                let (more, before) = (self.items([&**item]).map(Value::list), self.get(YIELDED));
                let all = before.zip(more).and_then(|(before, more)| binary(&before, '+', &more));
                self.set(YIELDED, all.unwrap_or(Value::Unknown));
                return None;
            }
            Expression::Starred(_) | Expression::Keyword(..) => return None,
            Expression::Other(names) => {
                for name in names {
                    match self.get(name) {
                        // It may be called, or changed in place.
                        Some(Value::Function(_) | Value::Standard(_) | Value::Module(_)) | None => self.may_raise(),
                        Some(_) => self.set(name, Value::Unknown),
                    }
                }
                return None;
            }
        })
    }

    /// `None` if their number is not known.
    fn items<'e>(&mut self, expressions: impl IntoIterator<Item = &'e Expression>) -> Option<Vec<Value>> {
        let mut all = Vec::new();
        for expression in expressions {
            match expression {
                Expression::Starred(inner) => match self.evaluate(inner) {
                    Value::List(items) => all.extend(items.iter().cloned()),
                    _ => return None,
                },
                _ => all.push(self.evaluate(expression)),
            }
        }
        Some(all)
    }

    pub(super) fn attribute(&mut self, object: &Value, name: &str) -> Value {
        match (object, name) {
            (Value::Standard(above), _) => super::standard::member(above, name),
            (Value::Module(module), _) => {
                let own = self.modules.get(&**module).and_then(|scope| self.state.as_ref()?.get(*scope, name)).cloned();
                let inner = format!("{module}.{name}");
                own.or_else(|| self.modules.contains_key(&inner).then(|| Value::Module(inner.into()))).unwrap_or_else(
                    || {
                        self.may_raise();
                        Value::Unknown
                    },
                )
            }
            (Value::Path(path), "parent") => Value::Path(parent(path).into()),
            (Value::Path(path), "parents") if path.starts_with('/') => {
                let above =
                    std::iter::successors(Some(parent(path)), |own| Some(parent(own)).filter(|next| next != own));
                Value::list(above.map(|own| Value::Path(own.into())))
            }
            _ => {
                self.may_raise();
                Value::Unknown
            }
        }
    }

    fn called(&mut self, function: &Expression, arguments: &[Expression]) -> Option<Value> {
        let (object, callee) = match function {
            Expression::Attribute(object, name) => match self.evaluate(object) {
                module @ (Value::Standard(_) | Value::Module(_)) => (None, self.attribute(&module, name)),
                value => (Some((value, &**object, name)), Value::Unknown),
            },
            _ => (None, self.evaluate(function)),
        };
        let plain = self.items(arguments.iter().filter(|own| !matches!(own, Expression::Keyword(..))));
        let mut named = Vec::new();
        for argument in arguments {
            if let Expression::Keyword(name, value) = argument {
                named.push((name.as_str(), self.evaluate(value)));
            }
        }
        let value = match (&callee, object, plain.as_deref()) {
            (Value::Function(closure), _, Some(plain)) => Some(self.call(closure, plain, &named)),
            (Value::Standard(name), _, Some(plain)) => {
                self.call_standard(name, plain).filter(|value| named.is_empty() || *value == Value::Library)
            }
            (_, Some((Value::List(items), object, name)), plain) => {
                let more = match (name.as_str(), plain) {
                    ("append", Some([item])) => Value::list([item.clone()]),
                    ("extend", Some([more])) => more.clone(),
                    _ => Value::Unknown,
                };
                match object {
                    Expression::Name(own) => {
                        self.change(own, binary(&Value::List(items), '+', &more).unwrap_or(Value::Unknown))
                    }
                    // The list has a name that is not known.
                    _ => self.steps_left = 0,
                }
                Some(Value::Unknown)
            }
            (_, Some((value, _, name)), Some(plain)) => self.method(&value, name, plain),
            _ => None,
        };
        let may_change_arguments =
            matches!(callee, Value::Function(_)) || (value.is_none() && !matches!(callee, Value::Standard(_)));
        for argument in arguments.iter().filter(|_| may_change_arguments) {
            if let Expression::Name(name) = argument
                && let Some(Value::List(_)) = self.get(name)
            {
                self.change(name, Value::Unknown);
            }
        }
        value.is_none().then(|| self.may_raise());
        value
    }

    /// Gives a name a new value in the scope that it has one in.
    fn change(&mut self, name: &str, value: Value) {
        let Some(state) = &mut self.state else { return };
        if let Some(scope) = self.frame.scopes.iter().rev().find(|scope| state.get(**scope, name).is_some()) {
            state.set(*scope, name, value);
        }
    }

    fn method(&mut self, object: &Value, name: &str, arguments: &[Value]) -> Option<Value> {
        let any = |test: &dyn Fn(&str) -> bool| {
            let texts = if let [Value::List(texts)] = arguments { texts } else { arguments };
            texts.iter().try_fold(false, |is_met, text| Some(is_met || test(text.as_path()?))).map(Value::Bool)
        };
        match (object, name, arguments) {
            (Value::Unknown, "dlopen", [library, ..]) => self.open_with_cffi(library),
            (Value::Text(text), "startswith", [_]) => any(&|start| text.starts_with(start)),
            (Value::Text(text), "endswith", [_]) => any(&|end| text.ends_with(end)),
            (Value::Text(text), "lower", []) => Some(Value::text(text.to_lowercase())),
            (Value::Text(text), "format", _) => filled(text, "{}", arguments),
            (Value::Text(_), "encode", _) | (Value::Path(_), "absolute", []) => Some(object.clone()),
            (Value::Path(path), "resolve", []) => Some(Value::Path(self.resolved(path)?.into())),
            (Value::Path(path), "exists" | "is_file", []) => self.exists(path, name == "exists"),
            (Value::Path(_), "joinpath", _) => {
                arguments.iter().try_fold(object.clone(), |path, name| binary(&path, '/', name))
            }
            _ => None,
        }
    }
}

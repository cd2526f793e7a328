//! Follows statements, on all the ways that may be taken.

use std::rc::Rc;

use super::expression::Expression;
use super::state::{Closure, Scope, State, Value};
use super::syntax::{self, Block, Handler, Statement};
use super::{Exit, Follower, Frame};

/// How deep blocks, calls and imports may stand in each other.
const DEPTH: usize = 60;
/// The name under which a generator's call collects what it yields.
pub const YIELDED: &str = "*yielded";

/// Whether `except class` takes an exception. `None` if that is not known.
fn catches(class: &Value, raised: Option<&str>) -> Option<bool> {
    let same = |name| if matches!(name, "IOError" | "EnvironmentError") { "OSError" } else { name };
    match class {
        Value::List(classes) => {
            classes.iter().map(|class| catches(class, raised)).reduce(|one, other| match (one, other) {
                (Some(true), _) | (_, Some(true)) => Some(true),
                _ => one.and(other),
            })?
        }
        Value::Standard(class) => match (same(class), raised.map(same)) {
            ("BaseException", _) | ("ImportError", Some("ModuleNotFoundError")) => Some(true),
            ("Exception", raised) => Some(raised != Some("SystemExit")),
            (class, Some(raised)) if class == raised => Some(true),
            (class, Some("OSError" | "ImportError" | "ModuleNotFoundError")) if !class.contains('.') => Some(false),
            _ => None,
        },
        _ => None,
    }
}

impl Follower<'_, '_> {
    pub(super) fn leave(&mut self, exit: Exit) {
        self.exits.extend(self.state.take().map(|state| (exit, state)));
    }

    /// For what is not followed.
    pub(super) fn may_raise(&mut self) {
        if self.try_depth > 0 {
            self.exits.extend(self.state.clone().map(|state| (Exit::Raise(None), state)));
        }
    }

    /// Takes the exits since `mark` that `is_taken` wants.
    fn take_exits(&mut self, mark: usize, is_taken: impl Fn(&Exit) -> bool) -> Vec<(Exit, State)> {
        self.exits.extract_if(mark.., |(exit, _)| is_taken(exit)).collect()
    }

    fn join(&mut self, states: impl IntoIterator<Item = State>) {
        self.state = states.into_iter().map(Some).fold(self.state.take(), State::either);
    }

    /// Takes one of two ways, or both if `test` is not known.
    pub(super) fn branch(&mut self, test: Option<bool>, mut way: impl FnMut(&mut Self, bool) -> Value) -> Value {
        if let Some(test) = test {
            return way(self, test);
        }
        let before = self.state.clone();
        let first = way(self, true);
        let after = std::mem::replace(&mut self.state, before);
        let second = way(self, false);
        self.join(after);
        first.or(&second)
    }

    pub(super) fn new_scope(&mut self) -> Scope {
        self.scope_count += 1;
        self.scope_count
    }

    pub(super) fn get(&self, name: &str) -> Option<Value> {
        let scopes =
            if self.frame.globals.iter().any(|own| own == name) { &self.frame.scopes[..1] } else { &self.frame.scopes };
        scopes.iter().rev().find_map(|scope| self.state.as_ref()?.get(*scope, name)).cloned()
    }

    pub(super) fn set(&mut self, name: &str, value: Value) {
        let scopes = &self.frame.scopes;
        let scope = if self.frame.globals.iter().any(|own| own == name) { scopes.first() } else { scopes.last() };
        if let Some((state, scope)) = self.state.as_mut().zip(scope) {
            state.set(*scope, name, value);
        }
    }

    fn assign(&mut self, target: &Expression, value: Value) {
        match (target, &value) {
            (Expression::Name(name), _) => self.set(name, value),
            (Expression::List(targets), Value::List(values))
                if targets.len() == values.len()
                    && !targets.iter().any(|own| matches!(own, Expression::Starred(_))) =>
            {
                targets.iter().zip(values.iter()).for_each(|(target, value)| self.assign(target, value.clone()));
            }
            (Expression::List(targets), _) => targets.iter().for_each(|target| self.assign(target, Value::Unknown)),
            (Expression::Starred(inner), _) => self.assign(inner, Value::Unknown),
            (Expression::Attribute(object, _) | Expression::Index(object, _) | Expression::From(object, _), _) => {
                match (self.evaluate(object), target) {
                    (Value::Standard(name), _) if &*name == "os.environ" => self.note_new_variable(),
                    // The module replaces a part of the standard library, which then does what it likes.
                    (Value::Standard(name), _) if name.starts_with("ctypes") || name.starts_with("sys.modules") => {
                        self.steps_left = 0
                    }
                    (Value::Module(module), Expression::Attribute(_, name)) => {
                        if let Some((state, scope)) = self.state.as_mut().zip(self.modules.get(&*module)) {
                            state.set(*scope, name, value);
                        }
                    }
                    (Value::List(_), _) => self.assign(object, Value::Unknown),
                    _ => {}
                }
            }
            (Expression::Other(names), _) => names.iter().for_each(|name| self.set(name, Value::Unknown)),
            _ => {}
        }
    }

    fn block(&mut self, block: &Block) {
        self.depth += 1;
        for statement in block {
            self.steps_left = if self.depth > DEPTH { 0 } else { self.steps_left.saturating_sub(1) };
            if self.state.is_none() || self.steps_left == 0 {
                break;
            }
            self.statement(statement);
        }
        self.depth -= 1;
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Expression(expression) => drop(self.evaluate(expression)),
            Statement::Assign(targets, value) => {
                let value = self.evaluate(value);
                targets.iter().for_each(|target| self.assign(target, value.clone()));
            }
            Statement::Import(modules) => {
                for (module, alias) in modules {
                    let (own, top) = (self.import(module), module.split('.').next().unwrap_or(module));
                    let value = if alias.is_some() { own } else { self.module_value(top) };
                    self.set(alias.as_deref().unwrap_or(top), value);
                }
            }
            Statement::From(module, names) => self.import_from(module, names),
            Statement::If(test, then, otherwise) => {
                let test = self.evaluate(test).truth();
                self.branch(test, |follower, is_met| {
                    follower.block(if is_met { then } else { otherwise });
                    Value::None
                });
            }
            Statement::Loop { target, items, body, otherwise } => self.repeat(target, items, body, otherwise),
            Statement::Try { body, handlers, otherwise, finally } => self.attempt(body, handlers, otherwise, finally),
            Statement::With { manager, names, body } => self.with(manager, names, body),
            Statement::Define(name, function) => {
                let defaults =
                    function.parameters.iter().map(|(_, default)| default.as_ref().map(|own| self.evaluate(own)));
                let (defaults, scopes) = (defaults.collect(), self.frame.scopes.as_slice().into());
                self.set(name, Value::Function(Closure { function: function.clone(), scopes, defaults }));
            }
            Statement::Return(value) => {
                let value = self.evaluate(value);
                self.leave(Exit::Return(value));
            }
            Statement::Raise(None) => self.leave(Exit::Raise(self.handled.last().cloned().flatten())),
            Statement::Raise(Some(error)) => {
                let class = self.evaluate(if let Expression::Call(class, _) = error { class } else { error });
                self.leave(Exit::Raise(if let Value::Standard(class) = class {
                    Some(class.to_string())
                } else {
                    None
                }));
            }
            Statement::Break => self.leave(Exit::Break),
            Statement::Continue => self.leave(Exit::Continue),
            Statement::Global(names) => self.frame.globals.extend(names.iter().cloned()),
            Statement::Other(names) => names.iter().for_each(|name| self.set(name, Value::Unknown)),
            Statement::Unreadable => self.steps_left = 0,
        }
    }

    fn repeat(&mut self, target: &Expression, items: &Expression, body: &Block, otherwise: &Block) {
        let (items, mark) = (self.evaluate(items), self.exits.len());
        let round = |follower: &mut Self, item: Value| {
            follower.assign(target, item);
            follower.block(body);
            let continuing = follower.take_exits(mark, |exit| matches!(exit, Exit::Continue));
            follower.join(continuing.into_iter().map(|(_, state)| state));
        };
        if let Value::List(items) = items {
            items.iter().for_each(|item| round(self, item.clone()));
        } else {
            // Any number of rounds: until one more leaves nothing less known.
            while let Some(before) = self.state.clone().filter(|_| self.steps_left > 0) {
                self.steps_left -= 1;
                round(self, Value::Unknown);
                self.join([before.clone()]);
                let is_same =
                    |state: &State| before.scopes.iter().all(|(scope, names)| state.scopes.get(scope) == Some(names));
                if self.state.as_ref().is_some_and(is_same) {
                    break;
                }
            }
        }
        let broken = self.take_exits(mark, |exit| matches!(exit, Exit::Break));
        self.block(otherwise);
        self.join(broken.into_iter().map(|(_, state)| state));
    }

    /// Follows `body`, and takes the ways that leave it with an exception.
    fn guarded(&mut self, body: &Block) -> Vec<(Option<String>, State)> {
        let mark = self.exits.len();
        self.try_depth += 1;
        self.block(body);
        self.try_depth -= 1;
        let raised = self.take_exits(mark, |exit| matches!(exit, Exit::Raise(_))).into_iter();
        raised
            .filter_map(|(exit, state)| if let Exit::Raise(class) = exit { Some((class, state)) } else { None })
            .collect()
    }

    /// The ways that `classes` may take. Those that it is sure to take are removed from `raised`.
    fn caught(classes: &Value, raised: &mut Vec<(Option<String>, State)>) -> Vec<(Option<String>, State)> {
        let caught =
            raised.iter().filter(|(class, _)| catches(classes, class.as_deref()) != Some(false)).cloned().collect();
        raised.retain(|(class, _)| catches(classes, class.as_deref()) != Some(true));
        caught
    }

    fn attempt(&mut self, body: &Block, handlers: &[Handler], otherwise: &Block, finally: &Block) {
        let mark = self.exits.len();
        let mut raised = self.guarded(body);
        self.block(otherwise);
        let mut after = self.state.take();
        for Handler { classes, name, body } in handlers {
            self.state = raised.first().map(|(_, state)| state.clone());
            let classes = classes.as_ref().map_or(Value::Standard("BaseException".into()), |own| self.evaluate(own));
            let (classes, states): (Vec<_>, Vec<_>) = Self::caught(&classes, &mut raised).into_iter().unzip();
            self.state = None;
            self.join(states);
            name.iter().for_each(|name| self.set(name, Value::Unknown));
            self.handled
                .push(classes.first().filter(|first| classes.iter().all(|own| own == *first)).cloned().flatten());
            self.block(body);
            self.handled.pop();
            after = State::either(after, self.state.take());
        }
        self.exits.extend(raised.into_iter().map(|(class, state)| (Exit::Raise(class), state)));
        if !finally.is_empty() {
            for (exit, state) in self.take_exits(mark, |_| true) {
                self.state = Some(state);
                self.block(finally);
                self.leave(exit);
            }
        }
        self.state = after;
        self.block(finally);
    }

    /// Any context manager but `suppress` may or may not swallow an exception.
    fn with(&mut self, manager: &Expression, names: &[String], body: &Block) {
        let classes = match manager {
            Expression::Call(function, classes)
                if self.evaluate(function) == Value::Standard("contextlib.suppress".into()) =>
            {
                Value::list(classes.iter().map(|class| self.evaluate(class)).collect::<Vec<_>>())
            }
            _ => self.evaluate(manager).or(&Value::Unknown),
        };
        names.iter().for_each(|name| self.set(name, Value::Unknown));
        let mut raised = self.guarded(body);
        self.join(Self::caught(&classes, &mut raised).into_iter().map(|(_, state)| state));
        self.exits.extend(raised.into_iter().map(|(class, state)| (Exit::Raise(class), state)));
    }

    pub(super) fn call(&mut self, closure: &Closure, arguments: &[Value], named: &[(&str, Value)]) -> Value {
        let (function, scope, mark) = (&closure.function, self.new_scope(), self.exits.len());
        let outer = std::mem::replace(
            &mut self.frame,
            Frame { scopes: [&closure.scopes[..], &[scope]].concat(), globals: Vec::new() },
        );
        let mut arguments = arguments.iter().cloned();
        for ((name, _), default) in function.parameters.iter().zip(closure.defaults.iter()) {
            let by_name = || named.iter().find(|(own, _)| own == name).map(|(_, value)| value.clone());
            let value = match name {
                _ if name.starts_with("**") => None,
                _ if name.starts_with('*') => Some(Value::list(arguments.by_ref())),
                _ => arguments.next().or_else(by_name).or(default.clone()),
            };
            self.set(name.trim_start_matches('*'), value.unwrap_or(Value::Unknown));
        }
        self.set(YIELDED, Value::list([]));
        self.block(&function.body);
        self.leave(Exit::Return(Value::None));
        let returned = self.take_exits(mark, |exit| matches!(exit, Exit::Return(_)));
        let values = returned
            .iter()
            .filter_map(|(exit, _)| if let Exit::Return(value) = exit { Some(value.clone()) } else { None });
        let value = values.reduce(|one, other| one.or(&other));
        self.join(returned.into_iter().map(|(_, state)| state));
        let value = if function.is_generator { self.get(YIELDED) } else { value };
        self.frame = outer;
        value.unwrap_or(Value::Unknown)
    }

    /// Follows a module and the packages above it, as far as their texts are kept.
    pub(super) fn import(&mut self, module: &str) -> Value {
        if self.image.is_absent(module.split('.').next().unwrap_or(module)) {
            self.leave(Exit::Raise(Some("ModuleNotFoundError".to_owned())));
        }
        for name in module.match_indices('.').map(|(end, _)| &module[..end]).chain([module]) {
            let Some((path, is_package, text)) = self.image.search.source(name) else {
                self.may_raise();
                continue;
            };
            let scope = self.modules.get(name).copied().unwrap_or_else(|| self.new_scope());
            self.modules.insert(name.to_owned(), scope);
            if self.state.as_ref().is_some_and(|state| !state.scopes.contains_key(&scope)) {
                let outer = std::mem::replace(&mut self.frame, Frame { scopes: vec![scope], globals: Vec::new() });
                let package = if is_package { name } else { name.rsplit_once('.').map_or("", |(above, _)| above) };
                for (own, value) in [("__name__", name), ("__package__", package), ("__file__", &format!("/{path}"))] {
                    self.set(own, Value::text(value));
                }
                self.block(&syntax::parse(text));
                self.frame = outer;
            }
        }
        self.module_value(module)
    }

    pub(super) fn module_value(&self, module: &str) -> Value {
        match super::standard::is_module(module.split('.').next().unwrap_or(module)) {
            true => Value::Standard(module.into()),
            false => Value::Module(module.into()),
        }
    }

    fn import_from(&mut self, module: &str, names: &[(String, String)]) {
        let (own, package) = (module.trim_start_matches('.'), self.get("__package__"));
        let dots = module.len() - own.len();
        let above = package.as_ref().and_then(Value::as_path).and_then(|package| package.rsplitn(dots, '.').last());
        let module = crate::model::wording::join(above.into_iter().chain([own]).filter(|part| !part.is_empty()), ".");
        let source = self.import(&module);
        for (name, alias) in names {
            let inner = format!("{module}.{name}");
            if name != "*" {
                let is_bound = self
                    .modules
                    .get(&module)
                    .is_some_and(|scope| self.state.as_ref().is_some_and(|state| state.get(*scope, name).is_some()));
                let value = if !is_bound && self.image.search.source(&inner).is_some() {
                    self.import(&inner)
                } else {
                    self.attribute(&source, name)
                };
                self.set(alias, value);
            } else if module == "ctypes" {
                ["CDLL", "cdll"]
                    .into_iter()
                    .for_each(|name| self.set(name, Value::Standard(format!("ctypes.{name}").into())));
            } else {
                let scope =
                    self.modules.get(&module).and_then(|scope| self.state.as_ref()?.scopes.get(scope)).map(Rc::clone);
                let public = scope.iter().flat_map(|names| names.iter()).filter(|(name, _)| !name.starts_with('_'));
                public.for_each(|(name, value)| self.set(name, value.clone()));
            }
        }
    }
}

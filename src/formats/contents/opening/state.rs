//! What is known at one place of a module, on all the ways that lead there.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::super::loader::Fault;
use super::syntax::Function;

/// The names of a module, or of one call of a function.
pub type Scope = usize;

#[derive(Clone, PartialEq)]
pub enum Value {
    Unknown,
    None,
    Bool(bool),
    Number(i64),
    Text(Rc<str>),
    /// A `pathlib.Path`.
    Path(Rc<str>),
    List(Rc<[Value]>),
    Function(Closure),
    /// One of the image's packages or modules.
    Module(Rc<str>),
    /// Something of the standard library, by its dotted name.
    Standard(Rc<str>),
    /// A library that has been opened.
    Library,
}

#[derive(Clone)]
pub struct Closure {
    pub function: Rc<Function>,
    /// From its module's inwards.
    pub scopes: Rc<[Scope]>,
    pub defaults: Rc<[Option<Value>]>,
}

impl PartialEq for Closure {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.function, &other.function) && self.scopes == other.scopes
    }
}

impl Value {
    /// Longer text names no library, and is not kept.
    pub fn text(text: impl AsRef<str>) -> Self {
        if text.as_ref().len() > 4096 { Self::Unknown } else { Self::Text(text.as_ref().into()) }
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        let items: Rc<[Self]> = items.into_iter().collect();
        let is_nested =
            |item: &Self| matches!(item, Self::List(inner) if inner.iter().any(|own| matches!(own, Self::List(_))));
        if items.len() > 256 || items.iter().any(is_nested) { Self::Unknown } else { Self::List(items) }
    }

    pub fn truth(&self) -> Option<bool> {
        Some(match self {
            Self::Unknown | Self::Standard(_) => return None,
            Self::None => false,
            Self::Bool(own) => *own,
            Self::Number(number) => *number != 0,
            Self::Text(text) => !text.is_empty(),
            Self::List(items) => !items.is_empty(),
            Self::Path(_) | Self::Function(_) | Self::Module(_) | Self::Library => true,
        })
    }

    pub fn as_path(&self) -> Option<&str> {
        if let Self::Text(text) | Self::Path(text) = self { Some(text) } else { None }
    }

    pub fn equals(&self, other: &Self) -> Option<bool> {
        match (self, other) {
            (Self::Text(_), Self::Text(_)) | (Self::Number(_), Self::Number(_)) | (Self::Bool(_), Self::Bool(_)) => {
                Some(self == other)
            }
            (Self::None, own) | (own, Self::None) => own.truth().map(|_| *own == Self::None),
            _ => None,
        }
    }

    /// What is known of a value that is one of the two.
    pub fn or(self, other: &Self) -> Self {
        if self == *other { self } else { Self::Unknown }
    }
}

/// A library that was looked for in vain, or that could not be loaded.
#[derive(Clone)]
pub struct Miss {
    /// The file that needs it.
    pub file: String,
    pub fault: Fault,
    /// Of several names for one library, the most exact is told.
    pub exactness: u8,
}

#[derive(Clone, Default)]
pub struct State {
    pub scopes: BTreeMap<Scope, Rc<BTreeMap<String, Value>>>,
    /// Since the last library that was opened.
    pub miss: Option<Miss>,
    pub has_set_variables: bool,
}

impl State {
    pub fn get(&self, scope: Scope, name: &str) -> Option<&Value> {
        self.scopes.get(&scope)?.get(name)
    }

    pub fn set(&mut self, scope: Scope, name: &str, value: Value) {
        Rc::make_mut(self.scopes.entry(scope).or_default()).insert(name.to_owned(), value);
    }

    /// What holds on either of two ways. `None` is a way that is never taken.
    pub fn either(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        let (mut one, other) = match (one, other) {
            (Some(one), Some(other)) => (one, other),
            (one, other) => return one.or(other),
        };
        for (scope, theirs) in other.scopes {
            // A scope that only one way has is that of a module or a call which the other has not come to yet.
            let ours = one.scopes.entry(scope).or_insert_with(|| theirs.clone());
            if !Rc::ptr_eq(ours, &theirs) {
                let ours = Rc::make_mut(ours);
                let differing = ours.iter_mut().filter(|(name, value)| theirs.get(*name) != Some(value));
                differing.for_each(|(_, value)| *value = Value::Unknown);
                theirs.keys().for_each(|name| _ = ours.entry(name.clone()).or_insert(Value::Unknown));
            }
        }
        Some(Self {
            miss: one.miss.or(other.miss),
            has_set_variables: one.has_set_variables || other.has_set_variables,
            ..one
        })
    }
}

//! An image's variables as far as its lock tells them.
//!
//! Any variable of a base may hold a secret, so the lock has only the values that decide something. For each of the
//! others it has a hash of the name, which tells a variable that is left out from one that is not set.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Sha256, Variables, wording};

macro_rules! rule_variables {
    ($($variant:ident $name:literal,)*) => {
        /// A variable whose value a rule of pinforge reads. No other can be asked for, and the lock records each.
        #[derive(Clone, Copy)]
        pub enum RuleVariable { $($variant,)* }

        impl RuleVariable {
            const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

rule_variables! {
    Path "PATH",
    LibraryPath "LD_LIBRARY_PATH",
    GlibcTunables "GLIBC_TUNABLES",
    PythonVersion "PYTHON_VERSION",
    CudaVersion "CUDA_VERSION",
    NvccAppendFlags "NVCC_APPEND_FLAGS",
    NvccPrependFlags "NVCC_PREPEND_FLAGS",
    NvccHostCompiler "NVCC_CCBIN",
    NvidiaDisableRequire "NVIDIA_DISABLE_REQUIRE",
    NvidiaRequireCuda "NVIDIA_REQUIRE_CUDA",
}

/// NVIDIA's hook reads every variable whose name starts with this.
const NVIDIA_REQUIRE: &str = "NVIDIA_REQUIRE_";
/// The key under which the lock lists the hashes of the names that it leaves out.
const LEFT_OUT: &str = "(left out)";

fn is_read_by_rules(name: &str) -> bool {
    name.starts_with(NVIDIA_REQUIRE) || RuleVariable::ALL.iter().any(|variable| variable.name() == name)
}

fn name_hash(name: &str) -> String {
    Sha256::of(name).chars().take(8).collect()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct KnownVariables {
    values: BTreeMap<String, Value>,
    /// The hashes of the names of the base's variables whose values are not known. None of those values is empty.
    left_out: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Value {
    /// With `${NAME}` in place of each variable of the base that is left out.
    text: String,
    /// The variables of the base that it is made from.
    made_from: BTreeSet<String>,
}

/// An image whose variables are all known.
impl From<Variables> for KnownVariables {
    fn from(variables: Variables) -> Self {
        let value = |(name, text): (String, String)| (name.clone(), Value { text, made_from: [name].into() });
        Self { values: variables.into_iter().map(value).collect(), left_out: BTreeSet::new() }
    }
}

impl KnownVariables {
    pub fn get(&self, variable: RuleVariable) -> Option<&str> {
        self.values.get(variable.name()).map(|value| value.text.as_str())
    }

    /// The `NVIDIA_REQUIRE_*` variables and their values.
    pub fn nvidia_requirements(&self) -> impl Iterator<Item = (&str, &str)> {
        self.listed().filter(|(name, _)| name.starts_with(NVIDIA_REQUIRE))
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.values.contains_key(name) || self.is_left_out(name)
    }

    /// Whether the base has this variable, and the lock does not have its value.
    pub fn is_left_out(&self, name: &str) -> bool {
        self.left_out.contains(&name_hash(name))
    }

    pub fn leaves_some_out(&self) -> bool {
        !self.left_out.is_empty()
    }

    /// Whether it is known what the variable holds, or that it is not set.
    pub fn is_exact(&self, name: &str) -> bool {
        !self.made_from(name).iter().any(|source| self.is_left_out(source))
    }

    /// The variables that have a value here, to be shown or handed on. Those of a base may be missing.
    pub fn listed(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.text.as_str()))
    }

    /// The variables of the base that decide the value of `name`.
    pub fn made_from(&self, name: &str) -> BTreeSet<String> {
        match self.values.get(name) {
            Some(value) => value.made_from.clone(),
            None => self.is_left_out(name).then(|| name.to_owned()).into_iter().collect(),
        }
    }

    /// The variables of the base that decide what the rules read.
    pub fn needed_by_rules(&self) -> BTreeSet<String> {
        let fixed = RuleVariable::ALL.iter().map(|variable| variable.name());
        fixed.chain(self.nvidia_requirements().map(|(name, _)| name)).flat_map(|name| self.made_from(name)).collect()
    }

    /// Sets `name` to what `expand` makes of the present variables, which it looks up with its argument.
    pub fn set(&mut self, name: &str, expand: impl FnOnce(&mut dyn FnMut(&str) -> Option<String>) -> String) {
        let mut made_from = BTreeSet::new();
        let text = expand(&mut |other| {
            made_from.extend(self.made_from(other));
            let value = self.values.get(other).map(|value| value.text.clone());
            value.or_else(|| self.is_left_out(other).then(|| format!("${{{other}}}")))
        });
        self.values.insert(name.to_owned(), Value { text, made_from });
    }

    /// A base's variables with only the values that the rules read, and those of `needed`.
    pub fn keeping(mut self, needed: &BTreeSet<String>) -> Self {
        let is_spare = |name: &String, value: &mut Value| {
            !is_read_by_rules(name) && !needed.contains(name) && !value.text.is_empty()
        };
        self.left_out.extend(self.values.extract_if(.., is_spare).map(|(name, _)| name_hash(&name)));
        self
    }

    /// Takes the values that `other` knows of the same base.
    pub fn add_known(&mut self, other: &Self) {
        for (name, value) in &other.values {
            self.left_out.remove(&name_hash(name));
            self.values.entry(name.clone()).or_insert_with(|| value.clone());
        }
        let known: BTreeSet<String> = self.values.keys().map(|name| name_hash(name)).collect();
        self.left_out.extend(other.left_out.difference(&known).cloned());
    }

    /// Whether the rules read every variable of the base that has a value, so that nothing is left to decide.
    pub fn are_all_read_by_rules(&self) -> bool {
        self.left_out.is_empty() && self.clone().keeping(&BTreeSet::new()) == *self
    }

    /// A base's variables, from the map that the lock has of them.
    pub fn from_lock(mut map: Variables) -> Self {
        let left_out = map.remove(LEFT_OUT).unwrap_or_default().split_whitespace().map(str::to_owned).collect();
        Self { left_out, ..map.into() }
    }

    pub fn to_lock(&self) -> Variables {
        let left_out = (!self.left_out.is_empty()).then(|| (LEFT_OUT.to_owned(), wording::join(&self.left_out, " ")));
        self.listed().map(|(name, text)| (name.to_owned(), text.to_owned())).chain(left_out).collect()
    }
}

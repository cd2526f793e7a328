//! Reads serde types from a YAML tree, with a position on every error.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};

use super::{Entry, Node, Value};
use crate::diagnostic::{Code, Diagnostic, Position, Report};

/// Reads a `T`. After an error it drops the entry at fault and tries again, so that one run finds them all.
pub fn read<T: DeserializeOwned>(node: &Node) -> Result<T, Report> {
    let mut error = match T::deserialize(node) {
        Ok(value) => return Ok(value),
        Err(error) => error,
    };
    let (mut report, mut rest) = (Report::default(), node.clone());
    for _ in 0..50 {
        let at = error.refusal.at.clone();
        // A key may be missing only because it was misspelt, or dropped here.
        if report.is_empty() || !error.missing {
            report.push(error.refusal);
        }
        match at.filter(|at| drop_entry(&mut rest, at)).map(|_| T::deserialize(&rest)) {
            Some(Err(next)) => error = next,
            _ => break,
        }
    }
    Err(report)
}

fn drop_entry(node: &mut Node, at: &Position) -> bool {
    fn among<T>(items: &mut Vec<T>, is_it: impl Fn(&T) -> bool, inner: impl FnMut(&mut T) -> bool) -> bool {
        items.iter().position(is_it).map(|index| items.remove(index)).is_some() || items.iter_mut().any(inner)
    }
    let leaf_at = |node: &Node| node.at == *at && node.entries().first().is_none_or(|first| first.at != *at);
    match &mut node.value {
        Value::Map(entries) => {
            among(entries, |entry| entry.at == *at || leaf_at(&entry.node), |entry| drop_entry(&mut entry.node, at))
        }
        Value::List(items) => among(items, leaf_at, |item| drop_entry(item, at)),
        _ => false,
    }
}

#[derive(Debug)]
pub struct Error {
    refusal: Diagnostic,
    missing: bool,
}

impl Error {
    fn at(self, at: &Position) -> Self {
        Self { refusal: self.refusal.at(at), ..self }
    }

    fn help(self, help: impl Into<String>) -> Self {
        Self { refusal: self.refusal.help(help), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.refusal.fmt(f)
    }
}

impl std::error::Error for Error {}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { refusal: Diagnostic::error(Code::SpecInvalid, message.to_string()), missing: false }
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        Self::custom(format!("there is no key `{field}` here"))
            .help(crate::model::wording::suggest(field, expected.iter().copied()))
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::custom(format!("`{variant}` is not a value of this key"))
            .help(crate::model::wording::suggest(variant, expected.iter().copied()))
    }

    fn missing_field(field: &'static str) -> Self {
        Self { missing: true, ..Self::custom(format!("the key `{field}` is missing")) }
    }
}

impl Node {
    fn expected(&self, what: &str) -> Error {
        let refusal = match &self.value {
            Value::Null => "nothing".to_owned(),
            Value::Text(text) => format!("`{text}`"),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a map".to_owned(),
        };
        de::Error::custom(format!("expected {what}, found {refusal}"))
    }

    fn number<T: std::str::FromStr>(&self) -> Result<T, Error> {
        self.text().and_then(|text| text.trim().parse().ok()).ok_or_else(|| self.expected("a whole number"))
    }
}

impl<'de> Deserializer<'de> for &'de Node {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.value {
            Value::Null => visitor.visit_unit(),
            Value::Text(text) => visitor.visit_str(text),
            Value::List(items) => visitor.visit_seq(Items(items.iter())),
            Value::Map(entries) => visitor.visit_map(Entries(entries)),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.value {
            Value::Text(text) => visitor.visit_str(text),
            Value::Map(_) => {
                Err(self.expected("text").help("put quotes around a value that holds `: ` or starts with `{`"))
            }
            _ => Err(self.expected("text")),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.text().map(str::to_lowercase).as_deref() {
            Some("true" | "yes" | "on") => visitor.visit_bool(true),
            Some("false" | "no" | "off") => visitor.visit_bool(false),
            _ => Err(self.expected("`true` or `false`")),
        }
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u32(self.number()?)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i64(self.number()?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if matches!(self.value, Value::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.value {
            Value::Null | Value::List(_) => visitor.visit_seq(Items(self.items().iter())),
            Value::Text(text) => Err(self.expected("a list").help(format!("write `[{text}]`"))),
            Value::Map(_) => Err(self.expected("a list").help("start each item with `- `")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.value {
            Value::Null | Value::Map(_) => visitor.visit_map(Entries(self.entries())),
            _ => Err(self.expected("a map of keys and values")),
        }
        .map_err(|error| error.at(&self.at))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(de::IntoDeserializer::into_deserializer(self.text().ok_or_else(|| self.expected("a word"))?))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        HANDED_OVER.set(Some(self.at.clone()));
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 u8 u16 u64 f32 f64 char str bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<'de>(std::slice::Iter<'de, Node>);

impl<'de> de::SeqAccess<'de> for Items<'de> {
    type Error = Error;
    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Error> {
        self.0.next().map(|node| seed.deserialize(node).map_err(|error| error.at(&node.at))).transpose()
    }
}

struct Entries<'de>(&'de [Entry]);

impl<'de> de::MapAccess<'de> for Entries<'de> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        let key = |entry: &Entry| {
            seed.deserialize(de::value::StrDeserializer::<Error>::new(&entry.key)).map_err(|error| error.at(&entry.at))
        };
        self.0.first().map(key).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let entry = self.0.split_off_first().ok_or_else(|| de::Error::custom("a key has no value"))?;
        seed.deserialize(&entry.node).map_err(|error| error.at(&entry.node.at))
    }
}

thread_local! {
    /// serde has no channel for positions, so the deserializer leaves one here just before [`Spanned`] takes it.
    static HANDED_OVER: RefCell<Option<Position>> = const { RefCell::new(None) };
}

/// A value and where it was written.
#[derive(Clone, Debug)]
pub struct Spanned<T> {
    pub value: T,
    pub at: Position,
}

impl<T> std::ops::Deref for Spanned<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Spanned<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Take<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Take<T> {
            type Value = Spanned<T>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a value")
            }
            fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Self::Value, D::Error> {
                let at = HANDED_OVER.take().ok_or_else(|| de::Error::custom("this value has no position"))?;
                Ok(Spanned { value: T::deserialize(inner)?, at })
            }
        }
        deserializer.deserialize_newtype_struct("Spanned", Take(PhantomData))
    }
}

impl<T: JsonSchema> JsonSchema for Spanned<T> {
    fn inline_schema() -> bool {
        true
    }
    fn schema_name() -> std::borrow::Cow<'static, str> {
        T::schema_name()
    }
    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        generator.subschema_for::<T>()
    }
}

/// A value with two forms: text is read as an `A`, and a map or a list as a `B`.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(untagged, inline)]
pub enum Either<A, B> {
    Short(A),
    Long(B),
}

impl<'de, A: Deserialize<'de>, B: Deserialize<'de>> Deserialize<'de> for Either<A, B> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Choose<A, B>(PhantomData<(A, B)>);
        impl<'de, A: Deserialize<'de>, B: Deserialize<'de>> Visitor<'de> for Choose<A, B> {
            type Value = Either<A, B>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a value")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                A::deserialize(de::value::StrDeserializer::new(text)).map(Either::Short)
            }
            fn visit_map<M: de::MapAccess<'de>>(self, map: M) -> Result<Self::Value, M::Error> {
                B::deserialize(MapAccessDeserializer::new(map)).map(Either::Long)
            }
            fn visit_seq<S: de::SeqAccess<'de>>(self, items: S) -> Result<Self::Value, S::Error> {
                B::deserialize(SeqAccessDeserializer::new(items)).map(Either::Long)
            }
        }
        deserializer.deserialize_any(Choose(PhantomData))
    }
}

/// A map that keeps the order in which it was written.
#[derive(Clone, Debug)]
pub struct Ordered<K, V>(pub Vec<(K, V)>);

impl<K, V> Default for Ordered<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Deserialize<'de> for Ordered<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Collect<K, V>(PhantomData<(K, V)>);
        impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Visitor<'de> for Collect<K, V> {
            type Value = Ordered<K, V>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a map")
            }
            fn visit_map<M: de::MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Ordered)
            }
        }
        deserializer.deserialize_map(Collect(PhantomData))
    }
}

impl<K, V: JsonSchema> JsonSchema for Ordered<K, V> {
    fn inline_schema() -> bool {
        true
    }
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Map".into()
    }
    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "object", "additionalProperties": generator.subschema_for::<Option<V>>()})
    }
}

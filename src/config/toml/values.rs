//! The shapes of values in a TOML config. Each keeps its place in the file, for errors.

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, Range};

pub type Span = Range<usize>;
pub type Text = At<String>;
pub type Flag = At<Scalar<bool>>;
pub type Number = At<Scalar<u64>>;
/// One string, or a list of them.
pub type Texts = At<Shape<String, Vec<Text>, Never>>;

/// A value and where it was written.
#[derive(Deserialize, PartialEq, Eq, Hash)]
#[serde(transparent)]
pub struct At<T>(::toml::Spanned<T>);

impl<T> At<T> {
    pub fn span(&self) -> Span {
        self.0.span()
    }
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.get_ref()
    }
}

/// A table whose keys the user chooses, in the order written.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Table<V>(pub IndexMap<Text, V>);

impl<V> Default for Table<V> {
    fn default() -> Self {
        Table(IndexMap::new())
    }
}

/// A `T` written bare or as a string, so that `${param:...}` can stand for it.
pub struct Scalar<T> {
    pub text: String,
    /// Set if it was a bare `true` or `false`.
    pub switch: Option<bool>,
    documented_as: PhantomData<T>,
}

/// A value that may be written in several ways. Serde's untagged enums would lose the places.
pub enum Shape<S, L, T> {
    One(S),
    List(L),
    Table(T),
}

/// A way of writing that a key does not allow.
pub enum Never {}

impl<'de> Deserialize<'de> for Never {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Never, D::Error> {
        Err(de::Error::custom("this key takes another type of value"))
    }
}

impl<'de, T> Deserialize<'de> for Scalar<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (text, switch) = match ::toml::Value::deserialize(deserializer)? {
            ::toml::Value::String(text) => (text, None),
            ::toml::Value::Boolean(switch) => (switch.to_string(), Some(switch)),
            ::toml::Value::Integer(number) => (number.to_string(), None),
            // Debug keeps the `.0` of `12.0`, which matters in a version.
            ::toml::Value::Float(number) => (format!("{number:?}"), None),
            other => {
                let found = de::Unexpected::Other(other.type_str());
                return Err(de::Error::invalid_type(found, &"a single value"));
            }
        };
        Ok(Scalar { text, switch, documented_as: PhantomData })
    }
}

impl<'de, S, L, T> Deserialize<'de> for Shape<S, L, T>
where
    S: Deserialize<'de>,
    L: Deserialize<'de>,
    T: Deserialize<'de>,
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor(PhantomData))
    }
}

struct ShapeVisitor<S, L, T>(PhantomData<(S, L, T)>);

impl<'de, S, L, T> de::Visitor<'de> for ShapeVisitor<S, L, T>
where
    S: Deserialize<'de>,
    L: Deserialize<'de>,
    T: Deserialize<'de>,
{
    type Value = Shape<S, L, T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, a list or a table")
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Self::Value, E> {
        S::deserialize(value.into_deserializer()).map(Shape::One)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Self::Value, E> {
        S::deserialize(value.into_deserializer()).map(Shape::One)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Self::Value, E> {
        S::deserialize(value.into_deserializer()).map(Shape::One)
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Self::Value, E> {
        S::deserialize(value.into_deserializer()).map(Shape::One)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        L::deserialize(SeqAccessDeserializer::new(items)).map(Shape::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(entries)).map(Shape::Table)
    }
}

/// These types are spelt out wherever the JSON schema uses them, so they need no names.
macro_rules! inline_schema {
    ([$($param:ident),*] $type:ty, |$generator:ident| $schema:expr) => {
        impl<$($param: JsonSchema),*> JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    };
}

inline_schema!([T] At<T>, |generator| generator.subschema_for::<T>());
inline_schema!([V] Table<V>, |generator| generator.subschema_for::<BTreeMap<String, V>>());
inline_schema!([] Never, |_generator| false.into());
inline_schema!([T] Scalar<T>, |generator| {
    any_of([generator.subschema_for::<T>(), generator.subschema_for::<String>()])
});
inline_schema!([S, L, T] Shape<S, L, T>, |generator| {
    any_of([
        generator.subschema_for::<S>(),
        generator.subschema_for::<L>(),
        generator.subschema_for::<T>(),
    ])
});

/// In the JSON schema, a boolean or any number.
pub enum Plain {}

inline_schema!([] Plain, |_generator| json_schema!({ "type": ["boolean", "number"] }));

fn any_of(choices: impl IntoIterator<Item = Schema>) -> Schema {
    let possible = |choice: &Schema| choice.as_bool() != Some(false);
    let choices: Vec<_> = choices.into_iter().filter(possible).collect();
    json_schema!({ "anyOf": choices })
}

//! A tree to a typed value. Serde stops at its first error, so the node at fault is set aside
//! and the tree is read again, until every fault is known.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use super::shapes::ONE_OR_MANY;
use super::{Located, Node, Value};
use crate::{Diagnostic, Diagnostics, Place};

const MAX_FAULTS: usize = 50;
/// The name by which a `Located` asks for its node.
const LOCATED: &str = "$located";

thread_local! {
    /// Serde's data model has no room for a place, so the node is handed over beside it.
    static HANDED_OVER: RefCell<Option<Node>> = const { RefCell::new(None) };
}

impl Node {
    pub fn to<T: DeserializeOwned>(&self) -> Result<T, Diagnostics> {
        let mut problems = Diagnostics::default();
        match self.salvage(&mut problems) {
            Some(value) => problems.or(value),
            None => Err(problems),
        }
    }

    /// The value without its faulty parts, so that a caller can look for further problems.
    pub fn salvage<T: DeserializeOwned>(&self, problems: &mut Diagnostics) -> Option<T> {
        let mut faulty = Vec::new();
        while faulty.len() < MAX_FAULTS && !faulty.contains(&std::ptr::from_ref(self)) {
            let fault = match T::deserialize(Reader { node: self, faulty: &faulty }) {
                Ok(value) => return Some(value),
                Err(fault) => fault,
            };
            let (node, place) = fault.at.unwrap_or((self, self.place.clone()));
            problems.extend(fault.problem.map(|problem| problem.at(&place)));
            faulty.push(node);
        }
        None
    }
}

#[derive(Debug)]
struct Fault {
    /// `None` when it only follows from a fault that is already reported.
    problem: Option<Diagnostic>,
    missing: Option<&'static str>,
    /// The node is only ever compared, never followed.
    at: Option<(*const Node, Place)>,
}

impl From<Diagnostic> for Fault {
    fn from(problem: Diagnostic) -> Self {
        Self { problem: Some(problem), missing: None, at: None }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.problem.as_ref().map_or("", Diagnostic::message))
    }
}

impl std::error::Error for Fault {}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Diagnostic::error("invalid-value", message.to_string()).into()
    }

    fn invalid_type(found: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        let expected = match expected.to_string().as_str() {
            "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number, not negative".into(),
            "f32" | "f64" => "a number".into(),
            "a boolean" => "true or false".into(),
            "a sequence" => "a list".into(),
            other if other.starts_with("struct ") => "a map of keys and values".into(),
            other => other.to_owned(),
        };
        let found = match found {
            de::Unexpected::Unit => "nothing".into(),
            de::Unexpected::Seq => "a list".into(),
            de::Unexpected::Map => "a map".into(),
            other => other.to_string(),
        };
        Diagnostic::error("invalid-value", format!("expected {expected}, found {found}"))
            .help(format!("write {expected} here"))
            .into()
    }

    fn invalid_value(found: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(found: &str, known: &'static [&'static str]) -> Self {
        Diagnostic::error("invalid-value", format!("`{found}` is not known here"))
            .suggest(found, known)
            .into()
    }

    fn unknown_field(found: &str, known: &'static [&'static str]) -> Self {
        Diagnostic::error("unknown-key", format!("unknown key `{found}`"))
            .suggest(found, known)
            .into()
    }

    fn missing_field(key: &'static str) -> Self {
        let problem = Diagnostic::error("missing-key", format!("the key `{key}` is missing"));
        Self { missing: Some(key), ..problem.help(format!("add `{key}:`")).into() }
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    node: &'a Node,
    faulty: &'a [*const Node],
}

impl<'a> Reader<'a> {
    fn child(self, node: &'a Node) -> Option<Self> {
        (!self.faulty.contains(&std::ptr::from_ref(node))).then_some(Self { node, ..self })
    }

    fn entries(self) -> impl Iterator<Item = (Key<'a>, Self)> {
        let entries = self.node.entries().iter();
        entries.filter_map(move |(name, node)| Some((Key { name, node }, self.child(node)?)))
    }

    /// Blames this node for a fault that no node inside it has taken.
    fn blame<T>(self, result: Result<T, Fault>) -> Result<T, Fault> {
        result.map_err(|mut fault| {
            if fault.missing.take().is_some_and(|key| self.node.get(key).is_some()) {
                fault.problem = None;
            }
            fault.at.get_or_insert_with(|| (self.node, self.node.place.clone()));
            fault
        })
    }
}

impl<'de> IntoDeserializer<'de, Fault> for Reader<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.blame(match &self.node.value {
            Value::Null => visitor.visit_unit(),
            Value::Scalar(text, typed) => match (typed.as_bool(), typed.as_i64(), typed.as_f64()) {
                (Some(flag), ..) => visitor.visit_bool(flag),
                (_, Some(whole @ 0..), _) => visitor.visit_u64(whole.unsigned_abs()),
                (_, Some(whole), _) => visitor.visit_i64(whole),
                (.., Some(number)) => visitor.visit_f64(number),
                _ => visitor.visit_str(text),
            },
            Value::List(items) => visitor
                .visit_seq(SeqDeserializer::new(items.iter().filter_map(|item| self.child(item)))),
            Value::Map(_) => visitor.visit_map(MapDeserializer::new(self.entries())),
        })
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match &self.node.value {
            Value::Scalar(text, _) => self.blame(visitor.visit_str(text)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_string(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.blame(match self.node.value {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        })
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.node.value {
            Value::Null => visitor.visit_seq(SeqDeserializer::new(std::iter::empty::<Self>())),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.blame(match self.node.value {
            Value::Null | Value::Map(_) => visitor.visit_map(MapDeserializer::new(self.entries())),
            Value::List(_) => Err(de::Error::invalid_type(de::Unexpected::Seq, &visitor)),
            Value::Scalar(..) => self.deserialize_any(visitor),
        })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.entries().find(|(key, _)| !known.contains(&key.name.as_str())) {
            Some((key, _)) => key.blame(Err(de::Error::unknown_field(key.name, known))),
            None => self.deserialize_map(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.blame(match &self.node.value {
            Value::Scalar(text, _) => {
                let name = known.iter().copied().find(|name| name.eq_ignore_ascii_case(text));
                visitor.visit_enum(name.unwrap_or(text.as_str()).into_deserializer())
            }
            Value::Map(entries) if entries.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(self.entries())))
            }
            _ => Err(de::Error::custom("expected one name")),
        })
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        if name == LOCATED {
            HANDED_OVER.set(Some(self.node.clone()));
        } else if name == ONE_OR_MANY && !matches!(self.node.value, Value::List(_) | Value::Null) {
            return visitor.visit_newtype_struct(SeqDeserializer::new(std::iter::once(self)));
        }
        self.blame(visitor.visit_newtype_struct(self))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct tuple
        tuple_struct identifier ignored_any
    }
}

/// The key of an entry. A fault in it sets the whole entry aside.
#[derive(Clone, Copy)]
struct Key<'a> {
    name: &'a Located<String>,
    node: &'a Node,
}

impl Key<'_> {
    fn blame<T>(self, result: Result<T, Fault>) -> Result<T, Fault> {
        result.map_err(|fault| Fault { at: Some((self.node, self.name.place.clone())), ..fault })
    }
}

impl<'de> IntoDeserializer<'de, Fault> for Key<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Key<'_> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.blame(visitor.visit_str(self.name))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.blame(visitor.visit_enum(self.name.as_str().into_deserializer()))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        if name == LOCATED {
            HANDED_OVER.set(Some(Node { value: Value::Null, place: self.name.place.clone() }));
        }
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

/// Takes the node that was handed over, and reads a `T` from it.
struct Receive<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Receive<T> {
    type Value = (Node, T);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value from a YAML file")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<(Node, T), D::Error> {
        let node = HANDED_OVER.take().ok_or_else(|| de::Error::custom("its place is unknown"))?;
        Ok((node, T::deserialize(inner)?))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (node, value) =
            deserializer.deserialize_newtype_struct(LOCATED, Receive(PhantomData))?;
        Ok(Self { value, place: node.place })
    }
}

/// A field of type `Node` keeps its subtree, to be read once its shape is known.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let receive = Receive::<de::IgnoredAny>(PhantomData);
        Ok(deserializer.deserialize_newtype_struct(LOCATED, receive)?.0.value)
    }
}

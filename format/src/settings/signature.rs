//! Deserializes a sender's `signature` setting.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, value::MapAccessDeserializer},
};

use crate::signature::{PRESETS, Scheme, preset};

/// A scheme, which is written either as a preset's name or as a table that describes it.
pub(super) struct Signature(pub Scheme);

impl<'de> Deserialize<'de> for Signature {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SignatureVisitor).map(Self)
    }
}

struct SignatureVisitor;

impl<'de> de::Visitor<'de> for SignatureVisitor {
    type Value = Scheme;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = PRESETS.keys().map(|name| format!("{name:?}")).collect();
        write!(f, "one of {}, or a table that describes the signature", names.join(", "))
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Scheme, E> {
        preset(name).cloned().ok_or_else(|| E::invalid_value(de::Unexpected::Str(name), &self))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Scheme, A::Error> {
        Scheme::deserialize(MapAccessDeserializer::new(map))
    }
}

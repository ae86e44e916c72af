//! What is known of a table that a file is to be loaded into.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AttributeType {
    String,
    Number,
    Boolean,
    ListOrMap,
    StringSet,
    NumberSet,
    BinarySet,
    Binary,
}

impl AttributeType {
    /// Returns what a message calls several values of this type.
    pub(super) fn plural(self) -> &'static str {
        match self {
            Self::String => "strings",
            Self::Number => "numbers",
            Self::Boolean => "booleans",
            Self::ListOrMap => "lists or maps",
            Self::StringSet => "string sets",
            Self::NumberSet => "number sets",
            Self::BinarySet => "binary sets",
            Self::Binary => "binary values",
        }
    }

    /// Returns the `type` of a field that stores this type, if there is one.
    pub(super) fn field_type(self) -> Option<&'static str> {
        match self {
            Self::String => Some("string"),
            Self::Number => Some("number"),
            Self::Boolean => Some("boolean"),
            Self::StringSet => Some("string_set"),
            Self::NumberSet => Some("number_set"),
            Self::BinarySet => Some("binary_set"),
            Self::Binary => Some("binary"),
            Self::ListOrMap => None,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct ExistingTable {
    pub name: String,
    /// This holds the partition key, and then the sort key if the table has one.
    pub keys: Vec<(String, AttributeType)>,
    /// These attributes are keys of the table's indexes, so DynamoDB takes no other type for them.
    pub index_keys: BTreeMap<String, AttributeType>,
    /// These are the types that each attribute has in a sample of the table's items.
    pub sampled: BTreeMap<String, BTreeSet<AttributeType>>,
}

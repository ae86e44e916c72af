//! One kind of item: its table, its keys, its fields, its conditions and its children.

use serde::Deserialize;

use super::{
    condition::Condition,
    field::{Field, KeyType, Path},
    names::NameIndex,
    needs::Dependencies,
    steps::Case,
    template::Template,
};

#[derive(Debug)]
pub struct ItemSchema {
    /// This is `None` in a dataset that lists no kinds.
    pub name: Option<String>,
    /// This is the kind's position among all of the dataset's kinds, children included.
    pub index: usize,
    pub is_child: bool,
    /// This is `None` if the items go to the stack's own table.
    pub table: Option<String>,
    /// The table is not the dataset's, so other items of the dataset may have the same keys.
    pub has_own_table: bool,
    pub write: WriteMode,
    pub only: Option<Only>,
    /// This holds the partition key, and then the sort key if the table has one.
    pub keys: Vec<Key>,
    /// Each field comes after the fields that it is built from.
    pub fields: Vec<Field>,
    pub names: NameIndex,
    /// This is the object whose members `unknown_fields` applies to, with the index of its names. If
    /// it is `None`, that object is the record itself.
    pub record: Option<(Path, NameIndex)>,
    /// These are the indexes of the version's fields, in the order in which they are compared.
    pub version: Vec<usize>,
    pub when: Option<Condition>,
    /// This is the dataset's condition, which is the same in every kind that is not a child.
    pub skip_when: Option<Condition>,
    pub delete_when: Option<Condition>,
    /// These are the fields that the keys are built from.
    pub key_dependencies: Dependencies,
    /// These are the fields that the keys and the version are built from. A delete reads no others.
    pub delete_dependencies: Dependencies,
    pub unknown_fields: UnknownFields,
    pub null_values: Vec<String>,
    /// In a patch, these spellings stand for a value that the row does not name.
    pub unchanged_values: Vec<String>,
    pub sharing: Sharing,
    /// This is the name of the attribute that holds an item's tag.
    pub tag_attribute: String,
    pub children: Vec<ChildKind>,
}

/// What a kind's items have in common with those of other datasets.
#[derive(Debug, Default, Clone)]
pub struct Sharing {
    /// These are the tag attributes of the datasets that may write the same items.
    pub tags: Vec<String>,
    /// These fields are stored by one of those datasets too, so a delete leaves them to it.
    pub fields: Vec<String>,
}

/// A kind of child, and how its keys and its parent's follow from each other. The inputs of the two
/// templates are positions among the values in a partition key and then a sort key.
#[derive(Debug)]
pub struct ChildKind {
    pub schema: ItemSchema,
    /// This is the list in the record whose elements become the children.
    pub each: Path,
    /// This builds, from a parent's keys, the text that its children's sort keys start with.
    pub prefix: Template,
    /// This builds a parent's sort key from a child's keys.
    pub parent_sort_key: Template,
}

/// A key attribute of the table, and the template that builds its value.
#[derive(Debug)]
pub struct Key {
    pub name: String,
    pub kind: KeyType,
    /// The template's fixed text is in the key's `case` already.
    pub template: Template,
    pub case: Option<Case>,
    /// Each entry is the position of a field in the template, and a character that the field must not
    /// hold, because the key could then equal that of another kind.
    pub reserved: Vec<(usize, char)>,
}

/// What happens to a member or a column that no field reads.
#[derive(Debug, Clone, Copy, PartialEq, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UnknownFields {
    #[default]
    Keep,
    Drop,
    Reject,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WriteMode {
    /// The row is the whole item.
    Replace,
    /// The row owns only its declared fields.
    Merge,
    /// The row owns only the attributes that it names, and each of them has a rank of its own.
    Patch,
}

/// The only items that a row may write.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Only {
    Existing,
    New,
}

impl ItemSchema {
    pub fn with_children(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.children.iter().map(|child| &child.schema))
    }

    pub fn is_patched(&self) -> bool {
        self.write == WriteMode::Patch
    }

    /// Returns the declared field that is stored under this name, if there is one.
    pub fn stored_field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.store && field.name == name)
    }

    pub fn is_set_once(&self, name: &str) -> bool {
        self.fields.iter().any(|field| field.once && field.store && field.name == name)
    }

    /// Returns the name and the type of each key attribute.
    pub fn key_attributes(&self) -> Vec<(&str, KeyType)> {
        self.keys.iter().map(|key| (key.name.as_str(), key.kind)).collect()
    }

    /// Returns the alternative names of each column that every row of this kind must have.
    pub(super) fn required_columns(&self) -> impl Iterator<Item = Vec<String>> {
        let required = self.fields.iter().filter(|field| field.required && field.default.is_none());
        // A file that holds only deletes may lack every column that is not in the key.
        let required =
            required.filter(|field| self.delete_when.is_none() || field.in_key.is_some());
        let paths = required.map(Field::paths).filter(|paths| !paths.is_empty());
        paths.map(|paths| paths.iter().map(|path| path.top.clone()).collect())
    }

    pub(super) fn takes_changes(&self) -> bool {
        let version = Dependencies::of(self.version.iter().copied(), &self.fields);
        self.delete_when.is_some()
            || self.is_patched()
            || version.fields(&self.fields).any(|field| !field.paths().is_empty())
    }
}

//! Checks one kind of item, with the settings that it takes from its dataset.

use std::ops::Range;

use toml::Spanned;

use super::{
    condition,
    error::{Mistake, mistake},
    field::{Declared, FieldChecker, FieldContext},
    file, key,
    one_or_many::{self, OneOrMany},
    routing,
    source::{self, Scope},
};
use crate::{
    map::tag::TAG_PREFIX,
    model::{
        ids::DatasetName,
        limits::{ATTRIBUTES_PER_ONCE, UPDATED_ATTRIBUTES},
    },
    schema::{
        Dependencies, Field, ItemSchema, Key, Kind, NameIndex, Only, Path, Sharing, Source,
        UnknownFields, WriteMode,
    },
};

/// A version must be short, because every item carries its version in its tag.
const MAX_VERSION_FIELDS: usize = 8;

/// The settings that surround a dataset's kinds.
#[derive(Clone, Copy)]
pub(super) struct DatasetSettings<'a> {
    pub name: &'a Spanned<DatasetName>,
    pub dataset: &'a file::Dataset,
    pub senders: &'a file::Senders,
    pub file_text: &'a str,
}

#[derive(Clone, Copy)]
pub(super) struct KindChecker<'a> {
    pub around: DatasetSettings<'a>,
    /// This is `None` for the one kind of a dataset that lists none.
    pub name: Option<&'a Spanned<String>>,
    pub own: &'a file::Item,
    pub parent: Option<&'a ItemSchema>,
}

impl<'a> KindChecker<'a> {
    /// Returns the kind without its children. `index` is its position among all kinds.
    pub fn check(self, index: usize) -> Result<ItemSchema, Mistake> {
        let Self { own, around: DatasetSettings { dataset, .. }, .. } = self;
        let unknown_fields = own.unknown_fields.unwrap_or(dataset.unknown_fields);
        let table = self.inherited(&own.table, &dataset.table);
        let write = self.write_mode(table, unknown_fields)?;
        let Some(partition_key) = &own.partition_key else {
            return mistake(
                self.span(),
                "missing field `partition_key`; add one, such as partition_key = { name = \"pk\", \
                 value = \"{id}\" }",
            );
        };
        if self.parent.is_none() {
            key::check_table(self.span(), table, partition_key, own.sort_key.as_ref())?;
        }

        let record = self.inherited(&own.record, &dataset.record);
        let record = record.map(|text| source::path("record", text)).transpose()?;
        let mut fields = self.declared_fields(record.as_ref(), unknown_fields, write)?;
        let keys = [Some(partition_key), own.sort_key.as_ref()].into_iter().flatten();
        let keys = keys.map(|key| key::check(key, &mut fields)).collect::<Result<Vec<_>, _>>()?;
        let version = (self.inherited(&own.version, &dataset.version))
            .map_or(Ok(Vec::new()), |setting| check_version(setting, &mut fields))?;
        let mut check_condition =
            |setting| condition::check(setting, &mut fields, &dataset.null_values);
        let skip_when =
            self.inherited(&None, &dataset.skip_when).map(&mut check_condition).transpose()?;
        let when = own.when.as_ref().map(check_condition).transpose()?;
        let delete_when = (self.inherited(&own.delete_when, &dataset.delete_when))
            .map(|setting| condition::check_delete_when(setting, &mut fields, &dataset.null_values))
            .transpose()?;
        let only = self.inherited(&own.only, &dataset.only);
        if write == WriteMode::Patch {
            self.check_patch(only)?;
        }
        if let Some(only) = only.filter(|_| delete_when.is_some() || dataset.snapshot.is_some()) {
            return mistake(
                only.span(),
                "with deletes or snapshots, whether an item exists depends on the order of \
                 processing, so `only` would too; remove one of these settings",
            );
        }

        let mut fields = fields.checked;
        self.check_stored_fields(&keys, &mut fields, write)?;
        let key_inputs = || keys.iter().flat_map(|key| key.template.inputs());
        let table = table.map(|table| table.get_ref().clone());
        let table = self.parent.map_or(table, |parent| parent.table.clone());
        let schema = ItemSchema {
            name: self.name.map(|name| name.get_ref().clone()),
            index,
            is_child: self.parent.is_some(),
            has_own_table: table.as_ref() != dataset.table.as_ref().map(Spanned::get_ref),
            table,
            write,
            only: only.map(|only| *only.get_ref()),
            key_dependencies: Dependencies::of(key_inputs(), &fields),
            delete_dependencies: Dependencies::of(
                key_inputs().chain(version.iter().copied()),
                &fields,
            ),
            keys,
            names: NameIndex::of(&fields),
            record: record.map(|path| (path.clone(), NameIndex::inside(&path, &fields))),
            fields,
            version,
            when,
            skip_when,
            delete_when,
            unknown_fields,
            null_values: dataset.null_values.clone(),
            unchanged_values: dataset
                .unchanged_values
                .clone()
                .map(Spanned::into_inner)
                .unwrap_or_default(),
            sharing: Sharing::default(),
            tag_attribute: format!("{TAG_PREFIX}{}", self.around.name),
            children: Vec::new(),
        };
        routing::check(own, &schema)?;
        Ok(schema)
    }

    /// Returns the position of the kind's name, or else of the dataset's.
    pub fn span(self) -> Range<usize> {
        self.name.map_or(self.around.name.span(), Spanned::span)
    }

    /// Returns the kind's own setting, or else the dataset's. A child takes none from the dataset,
    /// because it follows its parent.
    fn inherited<'s, T>(self, own: &'s Option<T>, of_dataset: &'s Option<T>) -> Option<&'s T> {
        own.as_ref().or(of_dataset.as_ref().filter(|_| self.parent.is_none()))
    }

    fn write_mode(
        self,
        table: Option<&Spanned<String>>,
        unknown_fields: UnknownFields,
    ) -> Result<WriteMode, Mistake> {
        match (self.inherited(&self.own.write, &self.around.dataset.write), table) {
            (None, None) => Ok(WriteMode::Replace),
            (None, Some(table)) => mistake(
                table.span(),
                "an existing table needs `write`; set \"merge\" if others write its items too, or \
                 \"replace\"",
            ),
            (Some(write), _)
                if *write.get_ref() == WriteMode::Merge
                    && unknown_fields == UnknownFields::Keep =>
            {
                mistake(
                    write.span(),
                    "a merge owns only its declared fields; set `unknown_fields` to \"drop\" or \
                     \"reject\"",
                )
            }
            (Some(write), _) => Ok(*write.get_ref()),
        }
    }

    fn check_patch(self, only: Option<&Spanned<Only>>) -> Result<(), Mistake> {
        if let Some(snapshot) = &self.around.dataset.snapshot {
            return mistake(
                snapshot.scope.span(),
                "a snapshot says that its rows are whole items, and a patch is part of one; remove \
                 `snapshot`, or use `write = \"merge\"`",
            );
        }
        match only.filter(|only| *only.get_ref() == Only::New) {
            Some(only) => mistake(
                only.span(),
                "`only = \"new\"` would skip every patch but an item's first; remove it, or use \
                 `write = \"merge\"`",
            ),
            None => Ok(()),
        }
    }

    /// Checks the dataset's fields and the kind's own, which replace any of the same name.
    fn declared_fields<'f>(
        self,
        record: Option<&'f Path>,
        unknown_fields: UnknownFields,
        write: WriteMode,
    ) -> Result<FieldChecker<'f>, Mistake>
    where
        'a: 'f,
    {
        let DatasetSettings { dataset, senders, file_text, .. } = self.around;
        let scope = Scope::Own(record);
        let shared_scope = self
            .parent
            .map_or(scope, |parent| Scope::Parent(parent.record.as_ref().map(|(path, _)| path)));
        let mut declared = Declared::new();
        for (fields, scope) in [(&dataset.fields, shared_scope), (&self.own.fields, scope)] {
            for (name, field) in fields {
                declared.insert(name.get_ref().as_str(), (name, field, scope));
            }
        }
        let context = FieldContext {
            scope,
            is_child: self.parent.is_some(),
            // With `record`, such a name is stored only if it is a member of that object.
            stores_undeclared: unknown_fields == UnknownFields::Keep && record.is_none(),
            replaces: write == WriteMode::Replace,
            currency: dataset.currency.as_ref(),
            senders,
            file_text,
        };
        FieldChecker::check(declared, context)
    }

    /// Makes the checks that need all of the fields, and marks a field that is a key as not stored.
    fn check_stored_fields(
        self,
        keys: &[Key],
        fields: &mut [Field],
        write: WriteMode,
    ) -> Result<(), Mistake> {
        let dataset = self.around.dataset;
        let span_of_field = |field: &str| {
            let mut declared = self.own.fields.keys().chain(dataset.fields.keys());
            declared.find(|name| name.get_ref() == field).map_or(self.span(), Spanned::span)
        };
        for key in keys {
            let Some(index) = fields.iter().rposition(|field| field.name == key.name) else {
                continue;
            };
            if fields[index].store && !key.template.inputs().any(|input| input == index) {
                return mistake(
                    span_of_field(&key.name),
                    format!(
                        "`{}` is both a key attribute and another field; rename the field or set \
                         `store = false`",
                        key.name
                    ),
                );
            }
            // The key attribute already holds this field's value.
            fields[index].store = false;
        }

        for (index, field) in
            fields.iter().enumerate().filter(|(_, field)| field.store && !field.once)
        {
            let inputs = Dependencies::of([index], fields);
            if let Some(once) =
                inputs.fields(fields).find(|input| input.once && input.in_key.is_none())
            {
                return mistake(
                    span_of_field(&field.name),
                    format!(
                        "`{}` is built from `{}`, which keeps its first value, so the two would come to \
                         differ; give both `once`, or neither",
                        field.name, once.name
                    ),
                );
            }
        }

        let stored = fields.iter().filter(|field| field.store);
        let room: usize =
            stored.map(|field| if field.once { ATTRIBUTES_PER_ONCE } else { 1 }).sum();
        if write == WriteMode::Merge && room > UPDATED_ATTRIBUTES {
            return mistake(
                self.span(),
                format!(
                    "a merge stores at most {UPDATED_ATTRIBUTES} fields, of which one with `once` \
                     counts as {ATTRIBUTES_PER_ONCE}; gather some in a `json` field"
                ),
            );
        }

        let has_envelope = dataset.records.as_ref().is_some_and(|text| !text.get_ref().is_empty());
        match fields.iter().find(|field| matches!(field.source, Source::Envelope(_))) {
            Some(field) if !has_envelope => mistake(
                span_of_field(&field.name),
                "`envelope` reads the body around the records; set the dataset's `records`, or \
                 use `from`",
            ),
            _ => Ok(()),
        }
    }
}

fn check_version(
    setting: &Spanned<OneOrMany<String>>,
    fields: &mut FieldChecker<'_>,
) -> Result<Vec<usize>, Mistake> {
    let names = one_or_many::each(setting);
    if !(1..=MAX_VERSION_FIELDS).contains(&names.len()) {
        return mistake(
            setting.span(),
            format!(
                "a version has 1 to {MAX_VERSION_FIELDS} fields; name those that rank the rows"
            ),
        );
    }
    // As text, 10 sorts before 9, so a text version must be written as a list to show that this
    // order is intended.
    let takes_text = fields.file_text[setting.span()].starts_with('[');
    let check = |name: &Spanned<String>| {
        let index = fields.single(name.get_ref(), name)?;
        let remedy = match fields.checked[index].kind {
            Kind::String if !takes_text => format!(", or write [\"{name}\"] to compare it as text"),
            Kind::Boolean | Kind::Json => String::new(),
            _ => {
                fields.require(index);
                return Ok(index);
            }
        };
        mistake(
            name.span(),
            format!("`{name}` has no order; declare it a number, a date or a timestamp{remedy}"),
        )
    };
    names.iter().map(check).collect()
}

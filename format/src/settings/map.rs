//! Checks a field of the type `map`, whose members become fields of their own.

use toml::Spanned;

use super::{
    error::{Mistake, mistake},
    field::{FieldChecker, check_attribute_name},
    file,
    source::Scope,
};
use crate::schema::{Field, Kind, MapMember, MapSource, Source};

impl FieldChecker<'_> {
    /// Adds a field named `MAP.MEMBER` for each member, and returns the source of the map. `object` is
    /// the source that the map states, and `own` is the one that it would have by its name.
    pub(super) fn members(
        &mut self,
        (name, map): (&Spanned<String>, &file::Field),
        object: Option<Source>,
        own: Source,
        scope: Scope<'_>,
    ) -> Result<Source, Mistake> {
        check_map(name, map, object.as_ref())?;
        let mut members = Vec::new();
        for (member, settings) in &map.fields {
            check_attribute_name(member.get_ref(), member)?;
            let full_name = Spanned::new(member.span(), format!("{name}.{member}"));
            if self.is_declared(full_name.get_ref()) || settings.once.is_some() {
                return mistake(
                    member.span(),
                    format!(
                        "`{full_name}` is a member of a map, so it takes no `once`, and no other \
                         field may have that name"
                    ),
                );
            }
            let scope = object.as_ref().map_or(scope, Scope::Inside);
            let mut field = self.declared((&full_name, settings), member.get_ref(), scope)?;
            let required = object.is_some() && std::mem::take(&mut field.required);
            let is_stored = std::mem::take(&mut field.store);
            let field = self.add(field);
            if is_stored {
                members.push(MapMember { name: member.get_ref().clone(), field, required });
            }
        }

        let is_expected = object.is_some();
        let kind = Kind::Object { is_expected };
        let mut finder = None;
        if let Some(object) = object {
            finder = Some(self.add(Field::new(name.get_ref(), kind, object)));
        } else if map.fields.values().any(reads_its_own_name) {
            self.add(Field::new(name.get_ref(), kind, own));
        }
        Ok(Source::Members(MapSource { object: finder, members }))
    }
}

fn reads_its_own_name(field: &file::Field) -> bool {
    let file::Field { from, parent, envelope, param, header, meta, value, fields, .. } = field;
    let has_pointer = from.is_some() || parent.is_some() || envelope.is_some();
    let has_other = param.is_some() || header.is_some() || meta.is_some() || value.is_some();
    !has_pointer && !has_other && fields.is_empty()
}

fn check_map(
    name: &Spanned<String>,
    map: &file::Field,
    object: Option<&Source>,
) -> Result<(), Mistake> {
    if map.fields.is_empty() {
        return mistake(
            name.span(),
            "a map is built from its own `fields`; declare some, or use the type `json` to store \
             an object as it is",
        );
    }
    let reads_an_object = object.is_none_or(|object| {
        matches!(object, Source::Record(_) | Source::Parent(_) | Source::Envelope(_))
    });
    let file::Field { default, null_values, split, trim, map, pattern, one_of, none_of, .. } = map;
    let has_steps = null_values.is_some() || split.is_some() || *trim || map.is_some();
    let has_rules = pattern.is_some() || one_of.is_some() || none_of.is_some();
    if !reads_an_object || default.is_some() || has_steps || has_rules {
        return mistake(
            name.span(),
            "a map takes only `fields`, `from`, `parent`, `envelope`, `required`, `store` and \
             `once`; move the other settings to its members",
        );
    }
    Ok(())
}

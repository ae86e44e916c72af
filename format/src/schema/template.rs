//! Text with fields in it, such as `DEVICE#{deviceId}`.

/// Fixed text, then any number of fields, each with the fixed text that follows it.
#[derive(Debug, Clone, Default)]
pub struct Template {
    pub prefix: String,
    /// Each part is an index into the dataset's fields, and the fixed text that follows that field.
    pub parts: Vec<(usize, String)>,
}

impl Template {
    /// Parses a template, in which `{{` and `}}` stand for braces. `index_of` finds a field by its
    /// name.
    pub fn parse<E: From<&'static str>>(
        text: &str,
        mut index_of: impl FnMut(&str) -> Result<usize, E>,
    ) -> Result<Self, E> {
        let mut template = Self::default();
        let mut rest = text;
        while let Some(next) = rest.chars().next() {
            let doubled = rest.starts_with("{{") || rest.starts_with("}}");
            if doubled || !"{}".contains(next) {
                let fixed =
                    template.parts.last_mut().map_or(&mut template.prefix, |part| &mut part.1);
                fixed.push(next);
                rest = &rest[if doubled { 2 } else { next.len_utf8() }..];
                continue;
            }
            let (name, after) = rest
                .strip_prefix('{')
                .and_then(|inside| inside.split_once('}'))
                .filter(|(name, _)| !name.is_empty() && !name.contains('{'))
                .ok_or("a brace stands alone; write a field as {name}, and a brace as {{ or }}")?;
            template.parts.push((index_of(name)?, String::new()));
            rest = after;
        }
        Ok(template)
    }

    pub fn inputs(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().map(|part| part.0)
    }

    /// Returns true if the prefixes show that the two templates can never produce the same text.
    pub fn never_equals(&self, other: &Self) -> bool {
        let may_grow_into =
            |a: &Self, b: &Self| !a.parts.is_empty() && b.prefix.starts_with(&a.prefix);
        self.prefix != other.prefix && !may_grow_into(self, other) && !may_grow_into(other, self)
    }
}

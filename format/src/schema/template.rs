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

    /// Returns the template's fixed texts, in order.
    pub fn fixed_texts(&self) -> impl Iterator<Item = &str> {
        let following = self.parts.iter().map(|part| part.1.as_str());
        std::iter::once(self.prefix.as_str()).chain(following)
    }

    /// Returns the value of each field in a key that the template has built, or `None` if it cannot
    /// have built the key. No value in a key is empty, or holds the text that follows it.
    pub fn values_in<'k>(&self, key: &'k str) -> Option<Vec<&'k str>> {
        let mut rest = key.strip_prefix(&self.prefix)?;
        let mut values = Vec::new();
        for (_, following) in &self.parts {
            let (value, after) =
                if following.is_empty() { (rest, "") } else { rest.split_once(following)? };
            values.push(value);
            rest = after;
        }
        (rest.is_empty() && !values.contains(&"")).then_some(values)
    }

    /// Finds out how the keys of two templates can be kept apart. The result has a character for
    /// each of the first few fields, and no two keys are equal if those fields never hold their
    /// characters. Returns `None` if the keys could be equal regardless.
    pub fn separators_from(&self, other: &Self) -> Option<Vec<char>> {
        let mut separators = Vec::new();
        let (mut ours, mut theirs) = (self.prefix.as_str(), other.prefix.as_str());
        loop {
            let at = separators.len();
            let (our_next, their_next) = (self.parts.get(at), other.parts.get(at));
            if ours != theirs {
                let may_meet = (our_next.is_some() && theirs.starts_with(ours))
                    || (their_next.is_some() && ours.starts_with(theirs));
                return (!may_meet).then_some(separators);
            }
            (ours, theirs) = match (our_next, their_next) {
                (None, None) => return None,
                (Some((_, ours)), Some((_, theirs))) => (ours.as_str(), theirs.as_str()),
                _ => return Some(separators),
            };
            let separator = ours.chars().chain(theirs.chars()).next()?;
            let ends_the_field = |text: &str| text.is_empty() || text.starts_with(separator);
            if separator.is_alphanumeric() || !ends_the_field(theirs) {
                return None;
            }
            separators.push(separator);
        }
    }

    /// Returns whether the keys of two templates differ, whatever their fields hold.
    pub fn never_equals(&self, other: &Self) -> bool {
        self.separators_from(other).is_some_and(|separators| separators.is_empty())
    }
}

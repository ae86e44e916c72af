//! Assembles one row's JSON from the levels and values of its columns.

use super::{
    column::Column,
    refusals::damaged,
    schema::{Field, Shape},
    spelling::write_unstorable,
};
use crate::{
    model::{codes::RequestCode, errors::Refusal, limits::RECORD_BYTES},
    value::json::to_json,
};

pub struct RowWriter<'a> {
    pub columns: &'a mut [Column],
    pub json: &'a mut Vec<u8>,
    /// This is the row's position, counted from 0.
    pub row: u32,
}

impl RowWriter<'_> {
    pub fn write(&mut self, field: &Field) -> Result<(), Refusal> {
        if self.json.len() > RECORD_BYTES {
            return Err(RequestCode::RecordTooLarge.because(format!(
                "row {} is past the limit of {RECORD_BYTES} bytes as JSON; export it without its largest columns",
                self.row + 1
            )));
        }
        if field.columns.is_empty() {
            self.json.extend(b"{}");
            return Ok(());
        }
        let first = self
            .columns
            .get_mut(field.columns.start)
            .ok_or_else(|| damaged("a column is missing"))?;
        let definition = first.definition()?;
        match &field.shape {
            _ if definition < field.definition => self.pass(field, b"null")?,
            Shape::Value(spelling) => match first.take()? {
                Some(value) => spelling.write(value, self.json),
                None => self.json.extend(b"null"),
            },
            Shape::Object(members) => {
                for (at, (name, member)) in members.iter().enumerate() {
                    self.json.push(if at == 0 { b'{' } else { b',' });
                    self.json.extend(name.as_bytes());
                    self.json.push(b':');
                    self.write(member)?;
                }
                self.json.push(b'}');
            }
            Shape::List(..) if definition == field.definition => self.pass(field, b"[]")?,
            Shape::Map(..) if definition == field.definition => self.pass(field, b"{}")?,
            Shape::List(level, element) => {
                self.repeat(field, *level, *b"[]", |writer| writer.write(element))?
            }
            Shape::Map(level, entry) => {
                self.repeat(field, *level, *b"{}", |writer| writer.write_entry(entry))?
            }
            Shape::Unstorable(name, inner) => {
                let start = self.json.len();
                self.write(inner)?;
                self.json.truncate(start);
                write_unstorable(name, self.json);
            }
        }
        Ok(())
    }

    /// Writes a null or an empty collection, for which each of the field's columns has one entry.
    fn pass(&mut self, field: &Field, json: &[u8]) -> Result<(), Refusal> {
        self.json.extend(json);
        let mut columns = self.columns.iter_mut().take(field.columns.end).skip(field.columns.start);
        columns.try_for_each(|column| column.take().map(drop))
    }

    fn repeat(
        &mut self,
        field: &Field,
        level: i16,
        [opening, closing]: [u8; 2],
        write_one: impl Fn(&mut Self) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        self.json.push(opening);
        write_one(self)?;
        while self.columns[field.columns.start].repetition() == level {
            self.json.push(b',');
            write_one(self)?;
        }
        self.json.push(closing);
        Ok(())
    }

    /// A name in DynamoDB is text, so a key of another type becomes its own spelling.
    fn write_entry(&mut self, [key, value]: &[Field; 2]) -> Result<(), Refusal> {
        let start = self.json.len();
        self.write(key)?;
        if self.json[start] != b'"' {
            let name = to_json(&String::from_utf8_lossy(&self.json.split_off(start)));
            self.json.extend(name.as_bytes());
        }
        self.json.push(b':');
        self.write(value)
    }
}

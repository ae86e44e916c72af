//! Writes Parquet files column by column, so that a test decides every level and value.

use std::sync::Arc;

use parquet::{
    data_type::{ByteArray, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, Int64Type},
    file::{
        properties::{WriterProperties, WriterPropertiesBuilder},
        writer::{SerializedColumnWriter, SerializedFileWriter},
    },
    schema::parser::parse_message_type,
};

#[derive(Clone)]
pub enum Values {
    Integers(Vec<i64>),
    Doubles(Vec<f64>),
    Bytes(Vec<Vec<u8>>),
    Fixed(Vec<Vec<u8>>),
}

/// A column's values, and its definition and repetition levels if it has any.
#[derive(Clone)]
pub struct Column(pub Values, pub &'static [i16], pub &'static [i16]);

pub fn texts(texts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Values {
    Values::Bytes(texts.into_iter().map(|text| text.as_ref().to_vec()).collect())
}

pub fn required(values: Values) -> Column {
    Column(values, &[], &[])
}

/// Returns a file with these fields, in the syntax of Parquet's schemas, and one row group.
pub fn file(fields: &str, columns: Vec<Column>) -> Vec<u8> {
    file_with(WriterProperties::builder(), fields, [columns])
}

pub fn file_with(
    properties: WriterPropertiesBuilder,
    fields: &str,
    groups: impl IntoIterator<Item = Vec<Column>>,
) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(&format!("message m {{ {fields} }}")).unwrap());
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema, properties.build().into()).unwrap();
    for columns in groups {
        let mut group = file.next_row_group().unwrap();
        for Column(values, definition, repetition) in columns {
            let (column, levels) =
                (group.next_column().unwrap().unwrap(), [definition, repetition]);
            let bytes = |all: Vec<Vec<u8>>| all.into_iter().map(ByteArray::from);
            match values {
                Values::Integers(all) => write::<Int64Type>(column, all, levels),
                Values::Doubles(all) => write::<DoubleType>(column, all, levels),
                Values::Bytes(all) => write::<ByteArrayType>(column, bytes(all).collect(), levels),
                Values::Fixed(all) => write::<FixedLenByteArrayType>(
                    column,
                    bytes(all).map(Into::into).collect(),
                    levels,
                ),
            }
        }
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

fn write<T: DataType>(
    mut column: SerializedColumnWriter<'_>,
    values: Vec<T::T>,
    levels: [&[i16]; 2],
) {
    let [definition, repetition] = levels.map(|levels| (!levels.is_empty()).then_some(levels));
    column.typed::<T>().write_batch(&values, definition, repetition).unwrap();
    column.close().unwrap();
}

/// Returns a file with the columns `id`, `ts` and `note`, and a row group for each range of ids.
pub fn numbered(
    properties: WriterPropertiesBuilder,
    groups: u64,
    rows: u64,
    note: impl Fn(u64) -> String,
) -> Vec<u8> {
    let group = |group: u64| {
        let ids = || group * rows..(group + 1) * rows;
        let columns = [
            texts(ids().map(|id| id.to_string())),
            Values::Integers(vec![1; rows as usize]),
            texts(ids().map(&note)),
        ];
        columns.map(required).into()
    };
    let fields = "required binary id (STRING); required int64 ts; required binary note (STRING);";
    file_with(properties, fields, (0..groups).map(group))
}

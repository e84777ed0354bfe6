//! A Parquet file as JSON objects, one on each line, so that its values are converted as any others are.

use std::{
    io::{self, Read, Write},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use bigdecimal::{BigDecimal, num_bigint::BigInt};
use chrono::{DateTime, NaiveDate};
use parquet::{
    basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical},
    file::reader::{ChunkReader, FileReader, SerializedFileReader},
    record::{Field, reader::RowIter},
    schema::types::Type as Schema,
};
use weir_model::{
    message::message,
    value::{Type, position_of},
};

/// Values that are decoded ahead, for each column. A source has up to a thousand files open.
const BATCH_ROWS: usize = 256;

/// Whether a file begins as Parquet does. The fifth byte is checked too, since text may begin with `PAR1`.
pub fn is_parquet(top: &[u8]) -> bool {
    matches!(top, [b'P', b'A', b'R', b'1', 0x15 | 0, ..])
}

/// Reads a Parquet file as lines of JSON.
pub struct Parquet {
    rows: RowIter<'static>,
    pub row_count: u64,
    /// The names of all its columns.
    pub names: Vec<String>,
    /// The wanted members that it has, each with its column and that column's place among those that are read.
    members: Vec<(String, Arc<Schema>, usize)>,
    /// What has been written of the rows, and not read yet.
    line: io::Cursor<Vec<u8>>,
}

/// Turns a panic in `read` into an error. The library panics on unknown types, and on some damaged files.
fn guarded<T>(read: impl FnOnce() -> parquet::errors::Result<T>) -> io::Result<T> {
    let read = catch_unwind(AssertUnwindSafe(read));
    read.map_err(|_| io::Error::other(message!("parquet-damaged")))?.map_err(io::Error::other)
}

impl Parquet {
    /// Only the columns of the `wanted` members are read.
    pub fn open(file: impl ChunkReader + 'static, wanted: &[String]) -> io::Result<Self> {
        let reader = guarded(|| SerializedFileReader::new(file))?;
        let about = reader.metadata().file_metadata();
        let (columns, row_count) = (about.schema().get_fields().to_vec(), about.num_rows().unsigned_abs());
        let names = Vec::from_iter(columns.iter().map(|column| column.name()));
        let found = Vec::from_iter(wanted.iter().filter_map(|it| Some((it, position_of(it, &names).ok()?))));
        let read = Vec::from_iter((0..columns.len()).filter(|at| found.iter().any(|(_, column)| column == at)));
        let member = |(member, at): &(&String, usize)| {
            ((*member).clone(), columns[*at].clone(), read.partition_point(|other| other < at))
        };
        let projection = Schema::group_type_builder(about.schema().name());
        let projection = projection.with_fields(read.iter().map(|at| columns[*at].clone()).collect()).build();
        let rows = guarded(|| RowIter::from_file_into(Box::new(reader)).project(Some(projection?)))?;
        Ok(Self {
            rows: rows.with_batch_size(BATCH_ROWS),
            row_count,
            members: found.iter().map(member).collect(),
            names: names.into_iter().map(str::to_owned).collect(),
            line: io::Cursor::default(),
        })
    }

    /// Weir's type for the column that `member` reads. `None` if the file has no such column.
    pub fn type_of(&self, member: &str) -> Option<Type> {
        let (_, column, _) = self.members.iter().find(|(known, ..)| known == member)?;
        let info = column.get_basic_info();
        Some(match (info.logical_type_ref(), info.converted_type()) {
            _ if column.is_group() => Type::Json,
            (Some(LogicalType::Timestamp(_)), _)
            | (_, ConvertedType::TIMESTAMP_MILLIS | ConvertedType::TIMESTAMP_MICROS) => Type::Timestamp,
            (_, ConvertedType::DATE) => Type::Date,
            (_, ConvertedType::DECIMAL) => {
                Type::Decimal { precision: column.get_precision() as u8, scale: column.get_scale() as u8 }
            }
            _ => match column.get_physical_type() {
                Physical::BOOLEAN => Type::Bool,
                Physical::INT32 | Physical::INT64 => Type::Int,
                Physical::FLOAT | Physical::DOUBLE => Type::Float,
                Physical::INT96 => Type::Timestamp,
                Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => Type::String,
            },
        })
    }

    /// Writes the next row into `line` as JSON. Gives false at the end of the file.
    fn next_line(&mut self) -> io::Result<bool> {
        let Some(row) = guarded(|| self.rows.next().transpose())? else { return Ok(false) };
        let fields = row.into_columns();
        self.line.set_position(0);
        let line = self.line.get_mut();
        line.clear();
        write_all(line, *b"{}", &self.members, |line, (member, column, at)| {
            write_name(line, member)?;
            write_field(line, &fields[*at].1, column.get_basic_info().logical_type_ref())
        })?;
        line.push(b'\n');
        Ok(true)
    }
}

impl Read for Parquet {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = self.line.read(buffer)?;
        while filled < buffer.len() && self.next_line()? {
            filled += self.line.read(&mut buffer[filled..])?;
        }
        Ok(filled)
    }
}

fn write_all<T>(
    line: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut Vec<u8>, T) -> io::Result<()>,
) -> io::Result<()> {
    line.push(open);
    for (at, item) in items.into_iter().enumerate() {
        line.extend((at > 0).then_some(b','));
        write(line, item)?;
    }
    line.write_all(&[close])
}

fn write_text(line: &mut Vec<u8>, text: &str) -> io::Result<()> {
    Ok(serde_json::to_writer(line, text)?)
}

fn write_name(line: &mut Vec<u8>, name: &str) -> io::Result<()> {
    write_text(line, name)?;
    line.write_all(b":")
}

fn write_field(line: &mut Vec<u8>, field: &Field, logical: Option<&LogicalType>) -> io::Result<()> {
    let timestamp = match logical {
        Some(LogicalType::Timestamp(timestamp)) => Some(timestamp),
        _ => None,
    };
    // A time that is not adjusted to UTC is a reading of a local clock.
    let offset = if timestamp.is_none_or(|timestamp| timestamp.is_adjusted_to_u_t_c) { "Z" } else { "" };
    let mut time = |millis: i64| match DateTime::from_timestamp_millis(millis) {
        Some(time) => write!(line, "\"{:?}{offset}\"", time.naive_utc()),
        None => write!(line, "{millis}"),
    };
    match field {
        Field::TimestampMillis(millis) => time(*millis),
        Field::TimestampMicros(micros) => time(micros.div_euclid(1000)),
        Field::Long(nanos) if timestamp.is_some_and(|timestamp| timestamp.unit == TimeUnit::NANOS) => {
            time(nanos.div_euclid(1_000_000))
        }
        Field::Str(text) => write_text(line, text),
        Field::Bytes(bytes) if bytes.len() == 16 && logical == Some(&LogicalType::Uuid) => {
            let groups = [0..4, 4..6, 6..8, 8..10, 10..16];
            write_text(line, &groups.map(|group| hex::encode(&bytes.data()[group])).join("-"))
        }
        Field::Bytes(bytes) => write_text(line, &String::from_utf8_lossy(bytes.data())),
        Field::Float(number) if number.is_finite() => write!(line, "{number}"),
        Field::Double(number) if number.is_finite() => write!(line, "{number}"),
        Field::Decimal(number) => {
            let exact = BigDecimal::new(BigInt::from_signed_bytes_be(number.data()), number.scale().into());
            line.write_all(exact.to_plain_string().as_bytes())
        }
        Field::Date(days) => match NaiveDate::from_epoch_days(*days) {
            Some(day) => write!(line, "\"{day}\""),
            None => write!(line, "{days}"),
        },
        Field::Group(row) => write_all(line, *b"{}", row.get_column_iter(), |line, (name, field)| {
            write_name(line, name).and_then(|()| write_field(line, field, None))
        }),
        Field::ListInternal(list) => write_all(line, *b"[]", list.elements(), |line, it| write_field(line, it, None)),
        Field::MapInternal(map) => write_all(line, *b"{}", map.entries(), |line, (key, field)| {
            let name = if let Field::Str(text) = key { text.clone() } else { key.to_string() };
            write_name(line, &name).and_then(|()| write_field(line, field, None))
        }),
        Field::Float16(_) | Field::Float(_) | Field::Double(_) | Field::TimeMillis(_) | Field::TimeMicros(_) => {
            write_text(line, &field.to_string())
        }
        // Null, a bool or an integer.
        plain => write!(line, "{plain}"),
    }
}

#[cfg(test)]
mod tests {
    use parquet::{
        data_type::FixedLenByteArrayType, file::writer::SerializedFileWriter, schema::parser::parse_message_type,
    };

    use super::*;

    #[test]
    fn a_parquet_uuid_is_spelled_as_in_a_database() {
        let schema =
            "message m { required fixed_len_byte_array(16) city (UUID); required fixed_len_byte_array(1) net_gmv; }";
        let schema = Arc::new(parse_message_type(schema).unwrap());
        let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        for bytes in [Vec::from_iter(0xf0..=0xff), b"1".to_vec()] {
            let mut column = group.next_column().unwrap().unwrap();
            column.typed::<FixedLenByteArrayType>().write_batch(&[bytes.into()], None, None).unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
        let wanted = ["NetGmv", "absent", "city"].map(String::from);
        let file = Parquet::open(bytes::Bytes::from(writer.into_inner().unwrap()), &wanted).unwrap();
        let expected = "{\"NetGmv\":\"1\",\"city\":\"f0f1f2f3-f4f5-f6f7-f8f9-fafbfcfdfeff\"}\n";
        assert_eq!(io::read_to_string(file).unwrap(), expected);
    }
}

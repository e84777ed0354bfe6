//! The wanted columns of a Parquet file, as text.

use std::{fs::File, path::Path, sync::Arc};

use bigdecimal::{BigDecimal, num_bigint::BigInt};
use chrono::{DateTime, NaiveDate};
use parquet::{
    basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical},
    file::reader::{FileReader, SerializedFileReader},
    record::Field,
    schema::types::Type,
};
use weir_model::fault::Fault;

use super::{Cell, EachRow, Kind, positions};

pub(super) struct Parquet {
    reader: SerializedFileReader<File>,
    /// The file's columns that are read, in the file's order.
    projection: Vec<Arc<Type>>,
    /// Where each wanted column is in the projection.
    wanted: Vec<usize>,
}

impl Parquet {
    pub fn open(path: &Path, columns: &[String]) -> Result<Self, Fault> {
        let reader =
            SerializedFileReader::new(File::open(path).map_err(Fault::permanent)?).map_err(Fault::permanent)?;
        let fields = reader.metadata().file_metadata().schema().get_fields();
        let found = positions(columns, &fields.iter().map(|field| field.name()).collect::<Vec<_>>())?;
        let read: Vec<usize> = (0..fields.len()).filter(|at| found.contains(at)).collect();
        let projection = read.iter().map(|at| fields[*at].clone()).collect();
        let wanted = found.iter().map(|at| read.partition_point(|other| other < at)).collect();
        Ok(Self { reader, projection, wanted })
    }

    pub fn kinds(&self) -> Vec<Kind> {
        self.wanted.iter().map(|at| kind_of(&self.projection[*at])).collect()
    }

    pub fn read(self, each: &mut EachRow<'_>) -> Result<(), Fault> {
        let root = self.reader.metadata().file_metadata().schema().name();
        let projection = Type::group_type_builder(root).with_fields(self.projection.clone()).build();
        for row in projection.and_then(|fields| self.reader.get_row_iter(Some(fields))).map_err(Fault::permanent)? {
            let fields = row.map_err(Fault::permanent)?.into_columns();
            each(&self.wanted.iter().map(|at| cell(&fields[*at].1, &self.projection[*at])).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}

fn kind_of(column: &Type) -> Kind {
    let info = column.get_basic_info();
    match (info.logical_type_ref(), info.converted_type()) {
        _ if column.is_group() => Kind::Text,
        (Some(LogicalType::Timestamp(_)), _)
        | (_, ConvertedType::TIMESTAMP_MILLIS | ConvertedType::TIMESTAMP_MICROS) => Kind::Timestamp,
        (_, ConvertedType::DATE) => Kind::Date,
        (_, ConvertedType::DECIMAL) => Kind::Exact,
        _ => match column.get_physical_type() {
            Physical::BOOLEAN | Physical::INT32 | Physical::INT64 => Kind::Exact,
            Physical::FLOAT | Physical::DOUBLE => Kind::Float,
            Physical::INT96 => Kind::Timestamp,
            Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => Kind::Text,
        },
    }
}

fn cell<'a>(field: &'a Field, column: &Type) -> Cell<'a> {
    let logical = column.get_basic_info().logical_type_ref();
    let timestamp = match logical {
        Some(LogicalType::Timestamp(timestamp)) => Some(timestamp),
        _ => None,
    };
    // A time that is not adjusted to UTC is a reading of a local clock.
    let offset = if timestamp.is_none_or(|timestamp| timestamp.is_adjusted_to_u_t_c) { "Z" } else { "" };
    let time = |millis: i64| {
        let written = DateTime::from_timestamp_millis(millis).map(|time| format!("{:?}{offset}", time.naive_utc()));
        written.unwrap_or_else(|| millis.to_string())
    };
    let text = match field {
        Field::Null => return None,
        Field::Str(text) => return Some(text.into()),
        Field::Bytes(bytes) if bytes.len() == 16 && logical == Some(&LogicalType::Uuid) => {
            let groups = [0..4, 4..6, 6..8, 8..10, 10..16];
            groups.map(|group| hex::encode(&bytes.data()[group])).join("-")
        }
        Field::Bytes(bytes) => return Some(String::from_utf8_lossy(bytes.data())),
        Field::Float(number) => number.to_string(),
        Field::Double(number) => number.to_string(),
        Field::Decimal(number) => {
            BigDecimal::new(BigInt::from_signed_bytes_be(number.data()), number.scale().into()).to_plain_string()
        }
        Field::Date(days) => NaiveDate::from_epoch_days(*days).map_or_else(|| days.to_string(), |day| day.to_string()),
        Field::TimestampMillis(millis) => time(*millis),
        Field::TimestampMicros(micros) => time(micros.div_euclid(1000)),
        Field::Long(nanos) if timestamp.is_some_and(|timestamp| timestamp.unit == TimeUnit::NANOS) => {
            time(nanos.div_euclid(1_000_000))
        }
        other => other.to_string(),
    };
    Some(text.into())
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
        let (file, mut rows) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
        std::fs::write(&file, writer.into_inner().unwrap()).unwrap();
        let mut each = |cells: &[Cell]| {
            rows.extend(cells.iter().flatten().map(|cell| cell.to_string()));
            Ok(())
        };
        Parquet::open(file.path(), &["city", "net_gmv"].map(String::from)).unwrap().read(&mut each).unwrap();
        assert_eq!(rows, ["f0f1f2f3-f4f5-f6f7-f8f9-fafbfcfdfeff", "1"]);
    }
}

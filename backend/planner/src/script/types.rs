//! Infers a value's type from the script's text. A call is spelled out before its query is planned, and how may depend
//! on the types of its arguments.

use weir_model::value::Type;

use super::{
    Script,
    table::{Column, Table, TimeType, kind_of},
    tokens::{Item, sql},
};

/// How a cast to `timestamp(0)` begins.
pub const WHOLE_SECONDS: &str = "date_trunc('second', ";

impl Script<'_> {
    /// What the script's tables declare of a column, if `value` is a column's name and all tables that may be read
    /// agree.
    fn declared<T: PartialEq>(&self, value: &[Item], of: impl Fn(&Table, &str) -> Option<T>) -> Option<T> {
        let name = match value {
            [column] => column.name()?,
            [_, dot, column] if dot.is(".") => column.name()?,
            _ => return None,
        };
        let tables = self
            .tables
            .values()
            .filter(|table| table.columns.contains_key(name) && self.written.as_ref() != Some(&table.name));
        tables
            .map(|table| of(table, name))
            .reduce(|a, b| if a == b { a } else { None })
            .filter(|_| !self.aliases.contains(name))?
    }

    pub(super) fn time_type(&self, value: &[Item]) -> Option<TimeType> {
        match value {
            [call, _] if call.is("to_timestamp_ltz") => Some(TimeType { digits: 3, is_zoned: true }),
            [cast] if cast.was("cast try_cast") && sql(value).starts_with(WHOLE_SECONDS) => {
                Some(TimeType { digits: 0, is_zoned: false })
            }
            [cast, brackets] if cast.is("cast try_cast") => TimeType::of(target_of(brackets)?),
            _ => self.declared(value, |table, name| table.times.get(name).copied()),
        }
    }

    /// A value's type, where its form or its column's declaration shows that.
    pub(super) fn kind_of(&self, value: &[Item]) -> Option<Type> {
        match value {
            [cast, brackets] if cast.is("cast try_cast") => kind_of(target_of(brackets)?, 0).ok(),
            [call] if call.was("tumble_start tumble_end hop_start hop_end session_start session_end to_timestamp") => {
                Some(Type::Timestamp)
            }
            [.., column] if value.len() <= 3 && column.is("window_start window_end window_time") => {
                Some(Type::Timestamp)
            }
            _ => self.declared(value, |table, name| match table.columns.get(name)? {
                Column::Stored(kind) | Column::Metadata(kind, _) => kind.clone().ok(),
                Column::Computed(_) => {
                    table.watermark.as_ref().filter(|(time, _)| time == name).map(|_| Type::Timestamp)
                }
            }),
        }
    }
}

/// The type in the brackets of a cast.
fn target_of(brackets: &Item) -> Option<&[Item]> {
    let inside = brackets.inside()?;
    Some(&inside[inside.iter().rposition(|item| item.is("as"))? + 1..])
}

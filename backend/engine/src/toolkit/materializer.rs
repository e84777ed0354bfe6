//! Applies the changes that leave one port or output of a preview, to show the rows that remain.

use indexmap::IndexMap;
use serde_json::value::RawValue;
use weir_formats::JsonWriter;
use weir_model::{engine::PreviewRows, records::Message};
use weir_plan::{Changes, Edge};

use crate::{batch::Batch, state::Keys};

pub const MAX_ROWS_SHOWN: usize = 200;

/// A preview holds at most this many bytes of rows at each place.
const MAX_BYTES: usize = 4 << 20;

/// Rows as JSON, in the order in which they came.
#[derive(Default)]
pub struct Materializer {
    /// The first of the appended rows, and how many there are.
    appended: Vec<Vec<u8>>,
    count: usize,
    /// Each changing row as JSON, with how many copies of it stand, under its key or else under the row itself.
    changing: IndexMap<Vec<u8>, (Vec<u8>, i64)>,
    bytes: usize,
}

impl Materializer {
    pub fn apply(&mut self, edge: &Edge, batch: &Batch) {
        let mut writer = JsonWriter::new(&edge.select(&edge.visible()), edge.zone);
        let columns = (!batch.is_deletes()).then(|| batch.cells(&edge.visible()));
        let keys = Keys::of(&batch.key_cells(), batch.rows());
        for row in 0..batch.rows() {
            let mut json = Vec::new();
            if edge.is_changing() || self.has_room() {
                columns.iter().for_each(|columns| writer.write(columns, row, &mut json));
            }
            match edge.changes {
                Changes::Upserts if batch.layout().is_some() => {
                    self.replace(keys.get(row), columns.is_some().then_some(&json))
                }
                Changes::Appended | Changes::Upserts => self.append(&json),
                Changes::Weighted | Changes::Versions => {
                    self.entry(&json, &json).into_iter().for_each(|(_, count)| *count += batch.weight(row))
                }
            }
        }
    }

    pub fn publish(&mut self, message: Message<'_>) {
        match message.key {
            Some(key) => self.replace(key, message.value),
            None => self.append(message.value.unwrap_or_default()),
        }
    }

    fn has_room(&self) -> bool {
        self.appended.len() < MAX_ROWS_SHOWN && self.bytes < MAX_BYTES
    }

    fn append(&mut self, json: &[u8]) {
        if self.has_room() {
            self.bytes += json.len();
            self.appended.push(json.to_vec());
        }
        self.count += 1;
    }

    fn replace(&mut self, key: &[u8], json: Option<&[u8]>) {
        let row = json.unwrap_or_default();
        self.entry(key, row).into_iter().for_each(|entry| *entry = (row.to_vec(), json.is_some().into()));
    }

    fn entry(&mut self, key: &[u8], json: &[u8]) -> Option<&mut (Vec<u8>, i64)> {
        if self.bytes < MAX_BYTES && !self.changing.contains_key(key) {
            self.bytes += key.len() + json.len();
            self.changing.insert(key.to_vec(), (json.to_vec(), 0));
        }
        self.changing.get_mut(key)
    }

    /// Puts the remaining rows in `shown`, as many as fit in `room` bytes, and subtracts their size from `room`.
    pub fn show(self, shown: &mut PreviewRows, room: &mut usize) {
        let changing = || self.changing.values().flat_map(|(json, count)| std::iter::repeat_n(json, *count as usize));
        let rows = self.appended.iter().chain(changing()).take(MAX_ROWS_SHOWN);
        let rows = rows.take_while(|json| room.checked_sub(json.len()).map(|left| *room = left).is_some());
        shown.rows =
            rows.filter_map(|json| RawValue::from_string(String::from_utf8_lossy(json).into_owned()).ok()).collect();
        shown.total = (self.count + changing().count()) as u64;
    }
}

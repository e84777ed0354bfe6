//! A sorted multiset of rows under each key: the form in which joins, ranks and patterns keep their input.
//!
//! An entry's name is the set's tag, the row's sort key, and the row itself, so equal rows share an entry and
//! a row that is taken back finds its own. The value holds how many there are.

use weir_columns::{Cell, Cells};
use weir_model::time::Millis;
use weir_plan::{SortKey, Sorting};

use crate::state::{KeyedState, encode_from, encode_in_order};

pub struct RowSet {
    tag: u8,
    order: Vec<SortKey>,
    ties: Vec<SortKey>,
}

/// An entry of a set. `B` is its name, borrowed from the state or copied out of it.
#[derive(Clone, Default)]
pub struct Row<B = Vec<u8>> {
    pub name: B,
    /// Where the sort key ends, and where the row begins.
    order_end: u32,
    row_start: u32,
    pub count: i64,
    /// For a join: how many partners it has.
    pub partners: i64,
}

impl<B: AsRef<[u8]>> Row<B> {
    /// The encoded cells.
    #[inline]
    pub fn cells(&self) -> &[u8] {
        &self.name.as_ref()[self.row_start as usize..]
    }

    /// Bytes that are equal for peers, and sort as the rows do.
    #[inline]
    pub fn order(&self) -> &[u8] {
        &self.name.as_ref()[..self.order_end as usize]
    }

    pub fn to_owned(&self) -> Row {
        let Self { order_end, row_start, count, partners, .. } = *self;
        Row { name: self.name.as_ref().to_vec(), order_end, row_start, count, partners }
    }

    /// Writes it to the state, or removes it if there are none.
    pub fn store(&self, state: &mut KeyedState, key: &[u8]) {
        if self.count == 0 {
            return state.remove(key, self.name.as_ref());
        }
        let (fields, mut buffer) = ((self.order_end, self.row_start, self.count, self.partners), [0; 32]);
        state.put(key, self.name.as_ref(), postcard::to_slice(&fields, &mut buffer).expect("four numbers fit"));
    }
}

impl<'a> Row<&'a [u8]> {
    #[inline]
    fn read((name, value): (&'a [u8], &[u8])) -> Self {
        let (order_end, row_start, count, partners) = postcard::from_bytes(value).expect("a set wrote it");
        Self { name, order_end, row_start, count, partners }
    }
}

impl Row {
    /// Reads how many of this row the state has.
    pub fn load(&mut self, state: &KeyedState, key: &[u8]) {
        let stored = state.get(key, &self.name).map(|value| Row::read((&[], value)));
        (self.count, self.partners) = stored.map_or((0, 0), |stored| (stored.count, stored.partners));
    }

    /// Adds this row to the state, or takes it back. Gives false for the retraction of a row that has expired.
    pub fn apply(&mut self, weight: i64, state: &mut KeyedState, key: &[u8]) -> bool {
        self.load(state, key);
        self.count += weight;
        if self.count >= 0 {
            self.store(state, key);
        }
        self.count >= 0
    }
}

impl RowSet {
    pub fn sorted(tag: u8, sorting: &Sorting) -> Self {
        Self { tag, order: sorting.order.clone(), ties: sorting.ties.clone() }
    }

    /// In order of a time column, if it has one.
    pub fn by_time(tag: u8, column: Option<usize>) -> Self {
        Self { tag, order: column.into_iter().map(SortKey::ascending).collect(), ties: Vec::new() }
    }

    /// Makes `entry` name a row of a batch.
    #[inline]
    pub fn name(&self, columns: &[Cells<'_>], row: usize, entry: &mut Row) {
        let name = &mut entry.name;
        name.clear();
        name.push(self.tag);
        self.order.iter().for_each(|key| encode_in_order(columns[key.value].get(row), key, name));
        entry.order_end = name.len() as u32;
        self.ties.iter().for_each(|key| encode_in_order(columns[key.value].get(row), key, name));
        entry.row_start = name.len() as u32;
        columns.iter().for_each(|column| encode_from(column, row, name));
    }

    pub fn rows<'a>(&self, state: &'a KeyedState, key: &[u8]) -> impl Iterator<Item = Row<&'a [u8]>> + use<'a> {
        let tag = self.tag;
        state.starting_at(key, &[tag]).take_while(move |(name, _)| name[0] == tag).map(Row::read)
    }

    /// The rows whose time, which it sorts by first, is from `first` to `last`.
    pub fn between<'a>(
        &self,
        (first, last): (Millis, Millis),
        state: &'a KeyedState,
        key: &[u8],
    ) -> impl Iterator<Item = Row<&'a [u8]>> + use<'a> {
        let bound = |time: i128| {
            let mut name = vec![self.tag];
            encode_in_order(Cell::number(time), &SortKey::ascending(0), &mut name);
            name
        };
        let end = bound(i128::from(last) + 1);
        state.starting_at(key, &bound(first.into())).take_while(move |(name, _)| **name < *end).map(Row::read)
    }

    /// The rows whose time the watermark is more than `delay` past.
    pub fn passed(&self, watermark: Millis, delay: Millis, state: &KeyedState, key: &[u8]) -> Vec<Row> {
        let last = watermark.saturating_sub(delay + 1);
        self.between((Millis::MIN, last), state, key).map(|row| row.to_owned()).collect()
    }
}

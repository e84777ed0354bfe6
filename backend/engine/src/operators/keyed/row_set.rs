//! A sorted multiset of rows under each key: the form in which joins, ranks and patterns keep their input.
//!
//! An entry's name is the set's tag, the row's sort key, and the row itself, so equal rows share an entry and
//! a row that is taken back finds its own. The value holds how many there are.

use std::ops::Range;

use weir_columns::Cells;
use weir_model::time::Millis;
use weir_plan::{SortKey, Sorting};

use crate::state::{Key, KeyedState, encode_from, encode_in_order, number_in_order};

/// One set of rows in the keyed state: its tag, and the order of its rows.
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
        self.named(self.name.as_ref().to_vec())
    }

    /// Adds `weight` to the row's count in the state, and stores its `partners`. Gives false, and changes nothing, if
    /// that would take back a row which is not there, as after it has expired.
    #[inline]
    pub fn apply(&self, weight: i64, state: &mut KeyedState, key: &[u8]) -> bool {
        let mut is_known = true;
        self.update(state, key, |stored| {
            is_known = stored.count + weight >= 0;
            if is_known {
                (stored.count, stored.partners) = (stored.count + weight, self.partners);
            }
        });
        is_known
    }

    /// Changes what the state has of this row. The entry goes when its count is 0.
    #[inline]
    pub fn update(&self, state: &mut KeyedState, key: &[u8], change: impl FnOnce(&mut Row<()>)) {
        let buffer = &mut [0; 32];
        state.update(key, self.name.as_ref(), move |value| {
            let stored = value.map(|value| Row::read((&[], value)).named(()));
            let mut stored = stored.unwrap_or(Row { count: 0, partners: 0, ..self.named(()) });
            change(&mut stored);
            let (fields, buffer) = ((stored.order_end, stored.row_start, stored.count, stored.partners), buffer);
            (stored.count > 0).then(|| &*postcard::to_slice(&fields, buffer).expect("four numbers fit"))
        });
    }
}

impl<B> Row<B> {
    /// The same entry, with its name held in another way.
    #[inline]
    fn named<N>(&self, name: N) -> Row<N> {
        let Self { order_end, row_start, count, partners, .. } = *self;
        Row { name, order_end, row_start, count, partners }
    }
}

impl<'a> Row<&'a [u8]> {
    /// Like `cells`, but borrows from the name and not from `self`.
    #[inline]
    pub fn into_cells(self) -> &'a [u8] {
        &self.name[self.row_start as usize..]
    }

    /// Like `order`, but borrows from the name and not from `self`.
    #[inline]
    pub fn into_order(self) -> &'a [u8] {
        &self.name[..self.order_end as usize]
    }

    #[inline]
    fn read((name, value): (&'a [u8], &[u8])) -> Self {
        let (order_end, row_start, count, partners) = postcard::from_bytes(value).expect("a set wrote it");
        Self { name, order_end, row_start, count, partners }
    }
}

/// Copies of entries in one buffer, which outlast changes to the state.
#[derive(Default)]
pub struct RowList {
    names: Vec<u8>,
    rows: Vec<Row<Range<usize>>>,
}

impl RowList {
    #[inline]
    pub fn push(&mut self, row: &Row<impl AsRef<[u8]>>) {
        let start = self.names.len();
        self.names.extend_from_slice(row.name.as_ref());
        self.rows.push(row.named(start..self.names.len()));
    }

    #[inline]
    pub fn get(&self, at: usize) -> Row<&[u8]> {
        self.rows[at].named(&self.names[self.rows[at].name.clone()])
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    pub fn bytes(&self) -> usize {
        self.names.len()
    }

    pub fn clear(&mut self) {
        self.names.clear();
        self.rows.clear();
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

    /// Writes the name of a batch's row into `entry`.
    #[inline]
    pub fn name(&self, columns: &[Cells<'_>], row: usize, entry: &mut Row) {
        self.begin_name(columns, row, entry);
        self.finish_name(columns, row, entry);
    }

    /// Writes only as much of the name as [`Row::order`] needs. `finish_name` adds the rest.
    #[inline]
    pub fn begin_name(&self, columns: &[Cells<'_>], row: usize, entry: &mut Row) {
        let name = &mut entry.name;
        name.clear();
        name.push(self.tag);
        self.order.iter().for_each(|key| encode_in_order(columns[key.value].get(row), key, name));
        entry.order_end = name.len() as u32;
    }

    #[inline]
    pub fn finish_name(&self, columns: &[Cells<'_>], row: usize, entry: &mut Row) {
        let name = &mut entry.name;
        self.ties.iter().for_each(|key| encode_in_order(columns[key.value].get(row), key, name));
        entry.row_start = name.len() as u32;
        columns.iter().for_each(|column| encode_from(column, row, name));
    }

    pub fn rows<'a>(&self, state: &'a KeyedState, key: &[u8]) -> impl Iterator<Item = Row<&'a [u8]>> + use<'a> {
        let tag = self.tag;
        state.starting_at(key, &[tag]).take_while(move |(name, _)| name[0] == tag).map(Row::read)
    }

    /// The rows whose time is in `first..=last`. The set must be sorted by time first.
    pub fn between<'a>(
        &self,
        (first, last): (Millis, Millis),
        state: &'a KeyedState,
        key: &[u8],
    ) -> impl Iterator<Item = Row<&'a [u8]>> + use<'a> {
        let bound = |time: i128| {
            let ((tag, block, length), mut name) = (number_in_order(time), [self.tag; _]);
            name[1] = tag;
            name[2..][..block.len()].copy_from_slice(&block);
            Key::from_buf_and_len(name, 2 + length)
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

//! One window's ranking. Only the leading rows of each group are kept in order. If the input's results can change, all
//! of them are kept as well, unordered, and are searched again only when too many leaders have dropped back. These
//! unordered rows may go to disk, in the section of their window's end. A key's row in memory hides its row on disk.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use weir_model::time::Millis;

use super::window_group;
use crate::state::{Address, Groups, KeyTable, Size, Store, serialize};

/// How many more leaders than are reported a changing ranking keeps, at the least.
const RESERVE: usize = 64;

/// What a map's own bookkeeping takes for an entry.
const ENTRY_OVERHEAD: usize = 64;

type Bytes = Box<[u8]>;

/// A window's end and start.
pub type Bounds = (Millis, Millis);

/// Replaces the row under a key. If `row` is `None`, it deletes the old row.
#[derive(Serialize, Deserialize)]
pub struct Change<'a> {
    pub window: Bounds,
    pub key: &'a [u8],
    #[serde(borrow)]
    pub row: Option<Row<'a>>,
}

/// A ranked row, in encoded parts.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Row<'a> {
    pub group: &'a [u8],
    /// Sorts as the row ranks, and differs for each key.
    pub order: &'a [u8],
    pub cells: &'a [u8],
}

/// A row's parts in one buffer, which the key's next row uses again. Empty once it is deleted.
#[derive(Default)]
struct Stored {
    bytes: Vec<u8>,
    order_start: u32,
    cells_start: u32,
}

impl Stored {
    fn get(&self) -> Option<Row<'_>> {
        let (head, cells) = self.bytes.split_at_checked(self.cells_start as usize)?;
        let (group, order) = head.split_at(self.order_start as usize);
        (!order.is_empty()).then_some(Row { group, order, cells })
    }

    fn set(&mut self, row: Option<Row<'_>>) {
        self.bytes.clear();
        let Row { group, order, cells } = row.unwrap_or(Row { group: &[], order: &[], cells: &[] });
        self.bytes.reserve_exact(group.len() + order.len() + cells.len());
        [group, order, cells].iter().for_each(|part| self.bytes.extend_from_slice(part));
        (self.order_start, self.cells_start) = (group.len() as u32, (group.len() + order.len()) as u32);
    }
}

/// The leading rows of one group, in order: exactly the rows that rank before `cutoff`.
#[derive(Default)]
struct Leaders {
    rows: BTreeMap<Bytes, Bytes>,
    cutoff: Option<Bytes>,
}

#[derive(Default)]
struct Board {
    groups: BTreeMap<Bytes, Leaders>,
    changed: BTreeSet<Bytes>,
    bytes: usize,
}

impl Board {
    /// The group's leaders, if the row is or would be one of them. The group then counts as changed.
    fn leaders_with(&mut self, row: Row<'_>) -> Option<&mut Leaders> {
        if !self.would_lead(row.group, row.order) {
            return None;
        }
        self.touch(row.group);
        self.groups.get_mut(row.group)
    }

    fn touch(&mut self, group: &[u8]) {
        if !self.changed.contains(group) {
            self.changed.insert(group.into());
            self.groups.entry(group.into()).or_default();
        }
    }

    fn would_lead(&self, group: &[u8], order: &[u8]) -> bool {
        self.groups.get(group).and_then(|leaders| leaders.cutoff.as_deref()).is_none_or(|cutoff| order < cutoff)
    }

    fn offer(&mut self, row: Row<'_>, room: usize) {
        let Some(leaders) = self.leaders_with(row) else { return };
        let mut left =
            leaders.rows.insert(row.order.into(), row.cells.into()).map_or(0, |cells| weight(row.order, &cells));
        if leaders.rows.len() > room
            && let Some((order, cells)) = leaders.rows.pop_last()
        {
            left = weight(&order, &cells);
            leaders.cutoff = Some(order);
        }
        self.bytes = self.bytes + weight(row.order, row.cells) - left;
    }

    fn withdraw(&mut self, row: Row<'_>) {
        let withdrawn = self.leaders_with(row).and_then(|leaders| leaders.rows.remove(row.order));
        self.bytes -= withdrawn.map_or(0, |cells| weight(row.order, &cells));
    }
}

fn weight(order: &[u8], cells: &[u8]) -> usize {
    ENTRY_OVERHEAD + order.len() + cells.len()
}

/// The ranked rows of one window, by group.
pub struct Ranking {
    window: Bounds,
    n: usize,
    changing: bool,
    board: Board,
    /// For changing results: every key since the last spill, with its row.
    keys: KeyTable,
    rows: Vec<Stored>,
    row_bytes: usize,
    /// How many keys it has had in all.
    keys_ever: usize,
}

impl Ranking {
    pub fn new(window: Bounds, n: usize, changing: bool) -> Self {
        let (board, keys, rows) = Default::default();
        Self { window, n, changing, board, keys, rows, row_bytes: 0, keys_ever: 0 }
    }

    fn room(&self) -> usize {
        if self.changing { 2 * self.n + RESERVE } else { self.n }
    }

    /// Whether a row of this order could ever be reported.
    pub fn has_a_chance(&self, group: &[u8], order: &[u8]) -> bool {
        self.changing || self.board.would_lead(group, order)
    }

    pub fn apply(&mut self, change: &Change<'_>, spilled: &Store) {
        if self.changing {
            let (id, is_new) = self.keys.intern((), change.key);
            if is_new {
                self.take_over(change.key, spilled);
            }
            self.rows.resize_with(self.keys.count(), Stored::default);
            let stored = &mut self.rows[id];
            stored.get().into_iter().for_each(|old| self.board.withdraw(old));
            self.row_bytes -= stored.bytes.capacity();
            stored.set(change.row);
            self.row_bytes += stored.bytes.capacity();
        }
        if let Some(row) = change.row {
            self.board.offer(row, self.room());
        }
    }

    /// Called for a key that is new in memory. If the disk has an older row under it,
    /// that row is withdrawn from the leaders.
    fn take_over(&mut self, key: &[u8], spilled: &Store) {
        let (end, mut name) = (self.window.0, Vec::new());
        let stored = spilled.has_section(end).then(|| {
            let group = self.append_name(key, &mut name);
            spilled.get(Address::new(end, group, &name))
        });
        match stored.flatten() {
            Some(stored) => row_in(&stored).into_iter().for_each(|old| self.board.withdraw(old)),
            None => self.keys_ever += 1,
        }
    }

    /// Appends a key's name on disk, and gives its key group. The name includes the window's start,
    /// since windows of several lengths may share an end, and so a section.
    fn append_name(&self, key: &[u8], out: &mut Vec<u8>) -> usize {
        out.extend(self.window.1.to_le_bytes());
        out.extend_from_slice(key);
        window_group(self.window.0)
    }

    pub fn keys_in_memory(&self) -> usize {
        self.keys.count()
    }

    /// Appends the name on disk of a key that is in memory, and gives its group.
    pub fn name_for_disk(&self, id: usize, out: &mut Vec<u8>) -> usize {
        self.append_name(self.keys.key(id), out)
    }

    pub fn row_for_disk(&self, id: usize, out: &mut Vec<u8>) {
        serialize(&self.rows[id].get(), out);
    }

    pub fn forget_spilled_rows(&mut self) {
        (self.keys, self.rows, self.row_bytes) = Default::default();
    }

    /// Has the group reported again, though its leaders may be the same.
    pub fn touch(&mut self, group: &[u8]) {
        self.board.touch(group);
    }

    /// The groups whose leaders changed since this was last asked.
    pub fn take_changed(&mut self, spilled: &Store) -> BTreeSet<Bytes> {
        let (room, board) = (self.room(), &mut std::mem::take(&mut self.board));
        let mut depleted = board.changed.clone();
        depleted.retain(|group| {
            board
                .groups
                .get_mut(group)
                .is_some_and(|leaders| leaders.rows.len() < self.n && leaders.cutoff.take().is_some())
        });
        if !depleted.is_empty() {
            self.visit_keys(spilled, |_, row| {
                row.filter(|row| depleted.contains(row.group)).into_iter().for_each(|row| board.offer(row, room));
            });
        }
        let changed = std::mem::take(&mut board.changed);
        self.board = std::mem::take(board);
        changed
    }

    /// Visits every key of changing results, with its row unless that is deleted.
    fn visit_keys(&self, spilled: &Store, mut visit: impl FnMut(&[u8], Option<Row<'_>>)) {
        self.keys.iter().zip(&self.rows).for_each(|(((), key), stored)| visit(key, stored.get()));
        for found in spilled.scan(self.window.0, Groups::ALL) {
            let (name, stored) = found.key_and_value();
            let key = name.strip_prefix(&self.window.1.to_le_bytes()).filter(|key| self.keys.find((), key).is_none());
            key.into_iter().for_each(|key| visit(key, row_in(stored)));
        }
    }

    /// The cells of a group's rows, by rank.
    pub fn best(&self, group: &[u8]) -> impl ExactSizeIterator<Item = &[u8]> {
        self.board.groups[group].rows.values().take(self.n).map(AsRef::as_ref)
    }

    /// The most ranks that a group can have had.
    pub fn ranks_ever(&self) -> usize {
        self.keys_ever.min(self.n)
    }

    pub fn size(&self) -> Size {
        let rows = self.keys.bytes() + size_of_val(self.rows.as_slice()) + self.row_bytes;
        let leaders = Size::new(self.keys_ever.max(self.board.groups.len()), self.board.bytes);
        [leaders, Size::spillable(0, if self.rows.is_empty() { 0 } else { rows })].into_iter().sum()
    }

    /// Visits changes from which a restore can rebuild the ranking.
    pub fn visit_changes(&self, spilled: &Store, mut visit: impl FnMut(Change<'_>)) {
        let window = self.window;
        self.visit_keys(spilled, |key, row| visit(Change { window, key, row }));
        for (group, leaders) in self.board.groups.iter().filter(|_| !self.changing) {
            let rows = leaders.rows.iter().map(|(order, cells)| Row { group, order, cells });
            rows.for_each(|row| visit(Change { window, key: &[], row: Some(row) }));
        }
    }
}

fn row_in(stored: &[u8]) -> Option<Row<'_>> {
    postcard::from_bytes(stored).expect("a spill wrote it")
}

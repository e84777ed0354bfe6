//! One key's sorted map of bytes. Most keys of a join or an aggregate have a few entries, which make one [`Page`].
//! Some have millions. Their pages go to disk one by one, and each comes back when it is read.

use std::{
    cell::{Cell, OnceCell},
    collections::BTreeMap,
    ops::Bound::{Excluded, Included, Unbounded},
};

use serde::{Deserialize, Serialize};

use super::{
    PAGES,
    page::{Page, Update},
};
use crate::state::{Address, Store};

/// What a leaf takes in memory besides its page: its place in the tree, and its lowest name.
const LEAF_BYTES: usize = 128;

/// A sorted map from names to values: one page, or a tree of pages.
#[derive(Serialize, Deserialize)]
pub enum SortedMap {
    One(#[serde(with = "page_bytes")] Page),
    /// Two or more leaves, each under the lowest name that it may hold. The first is under the empty name.
    #[expect(clippy::box_collection, reason = "it keeps the slot of every other key small")]
    Many(Box<BTreeMap<Box<[u8]>, Leaf>>),
}

/// One page of a large map. The page itself may be on disk.
#[derive(Serialize, Deserialize)]
pub struct Leaf {
    /// Names its page on disk.
    pub id: u64,
    extent: Extent,
    #[serde(skip)]
    pub page: OnceCell<Page>,
    /// Whether the disk lacks its latest page.
    #[serde(skip)]
    pub is_dirty: bool,
}

/// How many entries, and their bytes.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Extent {
    pub entries: usize,
    pub bytes: usize,
}

impl Extent {
    fn of(page: &Page) -> Self {
        Self { entries: page.count(), bytes: page.0.len() }
    }

    fn replace(&mut self, old: Self, new: Self) {
        *self = Self { entries: self.entries + new.entries - old.entries, bytes: self.bytes + new.bytes - old.bytes };
    }
}

/// What all maps of one state share: the disk, and the account of their sizes.
#[derive(Default)]
pub struct Pager {
    pub store: Store,
    /// What the maps take in memory. Even a read may add to it.
    pub memory: Cell<usize>,
    /// All that they hold, in memory or not.
    pub extent: Extent,
    /// The pages to delete from the disk.
    pub freed: Vec<u64>,
    last_id: u64,
}

impl Pager {
    pub fn account(&self, before: usize, after: usize) {
        self.memory.set(self.memory.get() + after - before);
    }

    fn read(&self, leaf: &Leaf) -> Page {
        Page(self.store.get(Address::new(PAGES, 0, &leaf.id.to_le_bytes())).map_or_else(Vec::new, |page| page.to_vec()))
    }

    #[inline]
    fn page<'a>(&self, leaf: &'a Leaf) -> &'a Page {
        leaf.page.get_or_init(|| {
            let page = self.read(leaf);
            self.account(0, page.0.capacity());
            page
        })
    }

    #[inline]
    fn update<'v>(&mut self, page: &mut Page, name: &[u8], change: impl Update<'v>) {
        let (memory, extent) = (page.0.capacity(), Extent::of(page));
        page.update(name, change);
        self.account(memory, page.0.capacity());
        self.extent.replace(extent, Extent::of(page));
    }

    /// Gives the halves of a page, and the shortest name that parts them.
    fn split(&mut self, page: &Page) -> (Leaf, Box<[u8]>, Leaf) {
        let [low, high] = page.halves();
        let (last, first) = (low.entry(low.count() - 1).0, high.entry(0).0);
        let between = first[..=last.iter().zip(first).take_while(|(a, b)| a == b).count()].into();
        self.account(page.0.capacity(), low.0.capacity() + high.0.capacity() + 2 * LEAF_BYTES);
        let [low, high] = [low, high].map(|page| {
            self.last_id += 1;
            Leaf { id: self.last_id, extent: Extent::of(&page), page: page.into(), is_dirty: true }
        });
        (low, between, high)
    }

    /// Frees a leaf and gives its page, whose memory still counts in `memory`.
    fn release(&mut self, leaf: Leaf) -> Page {
        self.page(&leaf);
        self.account(LEAF_BYTES, 0);
        self.freed.extend((!self.store.is_empty()).then_some(leaf.id));
        leaf.page.into_inner().unwrap_or_default()
    }
}

impl Default for SortedMap {
    fn default() -> Self {
        Self::One(Page::default())
    }
}

impl SortedMap {
    /// The page in which `name` is or would be, with the lowest name that this page may hold.
    #[inline]
    fn page_of(&self, name: &[u8], pager: &Pager) -> (&[u8], &Page) {
        match self {
            Self::One(page) => (&[], page),
            Self::Many(leaves) => {
                let (lowest, leaf) =
                    leaves.range::<[u8], _>((Unbounded, Included(name))).next_back().expect(FIRST_LEAF);
                (lowest, pager.page(leaf))
            }
        }
    }

    fn leaves(&self) -> Option<&BTreeMap<Box<[u8]>, Leaf>> {
        if let Self::Many(leaves) = self { Some(leaves) } else { None }
    }

    pub fn leaves_mut(&mut self) -> impl Iterator<Item = &mut Leaf> {
        if let Self::Many(leaves) = self { Some(leaves.values_mut()) } else { None }.into_iter().flatten()
    }

    #[inline]
    pub fn get(&self, name: &[u8], pager: &Pager) -> Option<&[u8]> {
        let (_, page) = self.page_of(name, pager);
        page.search(name).ok().map(|at| page.entry(at).1)
    }

    /// The entries in order, from the first whose name is not below `first`.
    #[inline]
    pub fn starting_at<'a>(
        &'a self,
        first: &[u8],
        pager: &'a Pager,
    ) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let (lowest, mut page) = self.page_of(first, pager);
        let (mut at, mut later) = (page.search(first).unwrap_or_else(|at| at), None);
        std::iter::from_fn(move || {
            while at == page.count() {
                let leaves = self.leaves()?;
                let later = later.get_or_insert_with(|| leaves.range::<[u8], _>((Excluded(lowest), Unbounded)));
                (page, at) = (pager.page(later.next()?.1), 0);
            }
            at += 1;
            Some(page.entry(at - 1))
        })
    }

    /// The last entry whose name is below `end`.
    pub fn last_before<'a>(&'a self, end: &[u8], pager: &Pager) -> Option<(&'a [u8], &'a [u8])> {
        let last = |page: &'a Page| Some(page.entry(page.search(end).unwrap_or_else(|at| at).checked_sub(1)?));
        match self {
            Self::One(page) => last(page),
            Self::Many(leaves) => {
                leaves.range::<[u8], _>((Unbounded, Excluded(end))).rev().find_map(|(_, leaf)| last(pager.page(leaf)))
            }
        }
    }

    /// Visits all entries, and brings no page into memory.
    pub fn visit(&self, pager: &Pager, mut visit: impl FnMut(&[u8], &[u8])) {
        let mut visit_page = |page: &Page| page.entries_from(0).for_each(|(name, value)| visit(name, value));
        match self {
            Self::One(page) => visit_page(page),
            Self::Many(leaves) => leaves.values().for_each(|leaf| match leaf.page.get() {
                Some(page) => visit_page(page),
                None => visit_page(&pager.read(leaf)),
            }),
        }
    }

    #[inline]
    pub fn update<'v>(&mut self, name: &[u8], pager: &mut Pager, change: impl Update<'v>) {
        match self {
            Self::One(page) => {
                pager.update(page, name, change);
                if page.is_full() {
                    let (low, between, high) = pager.split(page);
                    *self = Self::Many(Box::new([(Box::default(), low), (between, high)].into()));
                }
            }
            Self::Many(leaves) => {
                update_among(leaves, name, pager, change);
                if leaves.len() == 1 {
                    *self = Self::One(pager.release(leaves.pop_first().expect(FIRST_LEAF).1));
                }
            }
        }
    }

    pub fn clear(&mut self, pager: &mut Pager) {
        pager.account(self.memory(), 0);
        match std::mem::take(self) {
            Self::One(page) => pager.extent.replace(Extent::of(&page), Extent::default()),
            Self::Many(leaves) => leaves.into_values().for_each(|leaf| {
                pager.extent.replace(leaf.extent, Extent::default());
                pager.freed.extend((!pager.store.is_empty()).then_some(leaf.id));
            }),
        }
    }

    /// Reads both ends of a small map, so that they are in the processor's cache.
    #[inline]
    pub fn touch(&self) -> u8 {
        if let Self::One(Page(bytes)) = self { bytes.first().unwrap_or(&0) ^ bytes.last().unwrap_or(&0) } else { 0 }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::One(page) if page.0.is_empty())
    }

    pub fn memory(&self) -> usize {
        match self {
            Self::One(page) => page.0.capacity(),
            Self::Many(leaves) => {
                leaves.values().map(|leaf| LEAF_BYTES + leaf.page.get().map_or(0, |page| page.0.capacity())).sum()
            }
        }
    }
}

const FIRST_LEAF: &str = "the first leaf takes the lowest names";

fn update_among<'v>(leaves: &mut BTreeMap<Box<[u8]>, Leaf>, name: &[u8], pager: &mut Pager, change: impl Update<'v>) {
    let (lowest, leaf) = leaves.range_mut::<[u8], _>((Unbounded, Included(name))).next_back().expect(FIRST_LEAF);
    pager.page(leaf);
    let Some(page) = leaf.page.get_mut() else { return };
    pager.update(page, name, change);
    (leaf.extent, leaf.is_dirty) = (Extent::of(page), true);
    if page.is_full() {
        let (low, between, high) = pager.split(page);
        pager.release(std::mem::replace(leaf, low));
        leaves.insert(between, high);
    } else if page.0.is_empty() && !lowest.is_empty() {
        let lowest = lowest.clone();
        leaves.remove(&lowest).map(|leaf| pager.release(leaf));
    }
}

mod page_bytes {
    use super::Page;

    pub fn serialize<S: serde::Serializer>(page: &Page, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&page.0)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Page, D::Error> {
        serde_bytes::deserialize(deserializer).map(Page)
    }
}

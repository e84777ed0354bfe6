//! Buffers the values of `distinct` calls until the next flush, so that a repeated value costs one state lookup.

use std::{mem, slice};

use weir_columns::{Cell, Cells};
use weir_plan::{Aggregate, Call};

use crate::state::{KeyTable, Keys, WARM_KEYS, decode, hash_of};

/// One bit for each of a column's calls.
type Calls = u32;

/// The waiting values of one column, for all calls that differ only in their function or their filter.
pub struct WaitingValues {
    column: usize,
    /// Each call, with its index among the operator's.
    calls: Vec<(usize, Call)>,
    /// Each value is tagged with its key's number.
    values: KeyTable<u32>,
    /// For each value, a bit for each call whose filter passed a row with that value.
    takers: Vec<Calls>,
}

impl WaitingValues {
    /// Whether a call's values can be buffered here. With retractions they cannot,
    /// since every occurrence must be counted.
    pub fn serve(call: &Call, aggregate: &Aggregate) -> bool {
        call.distinct && call.argument.is_some() && call.order.is_empty() && !aggregate.retracts
    }

    pub fn for_calls(aggregate: &Aggregate) -> Vec<Self> {
        let calls = aggregate.calls.iter().cloned().enumerate().filter(|(_, call)| Self::serve(call, aggregate));
        let mut calls = Vec::from_iter(calls);
        calls.sort_by_key(|(_, call)| call.argument);
        let of_column = |calls: &[(usize, Call)]| {
            let (values, takers) = Default::default();
            Some(Self { column: calls[0].1.argument?, calls: calls.to_vec(), values, takers })
        };
        let by_column = calls.chunk_by(|(_, a), (_, b)| a.argument == b.argument);
        by_column.flat_map(|calls| calls.chunks(Calls::BITS as usize)).filter_map(of_column).collect()
    }

    /// Adds some of a batch's `count` rows. Each comes with its key's number.
    pub fn add(&mut self, rows: &[(usize, usize)], columns: &[Cells<'_>], count: usize) {
        let (column, mut takers) = (&columns[self.column], vec![0; rows.len()]);
        for (bit, (_, call)) in self.calls.iter().enumerate() {
            let filter = call.filter.map(|filter| &columns[filter]);
            for (takers, (row, _)) in takers.iter_mut().zip(rows) {
                let passes = filter.is_none_or(|filter| matches!(filter.get(*row), Cell::Int(1)));
                *takers |= Calls::from(passes) << bit;
            }
        }
        let values = Keys::of(slice::from_ref(column), count);
        let hashes: Vec<u32> = rows.iter().map(|&(row, key)| hash_of(key as u32, values.get(row))).collect();
        for (at, (&(row, key), takers)) in rows.iter().zip(takers).enumerate() {
            if at % WARM_KEYS == 0 {
                self.values.warm(&hashes[at..hashes.len().min(at + WARM_KEYS)]);
            }
            match (takers != 0).then(|| self.values.intern_hashed(hashes[at], key as u32, values.get(row))) {
                Some((_, true)) => self.takers.push(takers),
                Some((known, false)) => self.takers[known] |= takers,
                None => {}
            }
        }
    }

    /// Empties the buffer, and calls `take` with the key's number, the call's index and the value.
    /// Values come nearly in the state's sort order, so that consecutive lookups touch the same pages.
    pub fn drain(&mut self, mut take: impl FnMut(usize, usize, Cell<'_>)) {
        let ((keys, values), takers) = (mem::take(&mut self.values).into_parts(), mem::take(&mut self.takers));
        let place = |(key, at): (u32, u32)| (key, values.get_with_word(at as usize).1.swap_bytes(), at);
        let mut order: Vec<(u32, u64, u32)> = keys.into_iter().zip(0..).map(place).collect();
        order.sort_unstable_by_key(|(key, head, _)| u128::from(*key) << 64 | u128::from(*head));
        for of_key in order.chunk_by(|a, b| a.0 == b.0) {
            let value = |at: usize| (takers[at], decode(values.get(at)).next().unwrap_or(Cell::Null));
            let own: Vec<(Calls, Cell<'_>)> = of_key.iter().map(|(.., at)| value(*at as usize)).collect();
            for (bit, (number, _)) in self.calls.iter().enumerate() {
                let taken = own.iter().filter(|(takers, _)| takers >> bit & 1 == 1);
                taken.for_each(|(_, value)| take(of_key[0].0 as usize, *number, *value));
            }
        }
    }

    pub fn count(&self) -> usize {
        self.takers.len()
    }

    pub fn bytes(&self) -> usize {
        self.values.bytes() + size_of_val(self.takers.as_slice())
    }
}

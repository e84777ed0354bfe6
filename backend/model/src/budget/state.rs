//! Shares the memory for state among all tasks of the process. When it is short, the largest holders give way,
//! so a small topology is not slowed by a large one.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use super::{Budget, MIB};

/// However low the limits are, a run may keep this much that cannot go to disk.
const ALWAYS_ALLOWED: u64 = 64 * MIB;

/// How long a measurement of the process's allocations is reused, since taking one costs some microseconds.
const MEASURE_EVERY: Duration = Duration::from_millis(50);

/// The bytes that one task holds for one operator.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    /// State in memory that could go to disk, and state that could not.
    pub spillable: u64,
    pub pinned: u64,
    /// Results that wait for the checkpoint.
    pub buffered: u64,
    pub disk: u64,
}

/// What a task is to do about its state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Keep,
    Spill,
    /// The state that cannot go to disk has passed the run's limit, and this task holds the most of it.
    PastRunLimit,
    /// The same for the process's limit, towards which buffered results count too.
    PastProcessLimit,
}

/// The answer to a task's report.
#[derive(Debug, Clone, Copy)]
pub struct Allowance {
    pub verdict: Verdict,
    /// The memory that the task would have if all holders had the same.
    pub share: u64,
    /// The bytes that the task's whole run has on disk.
    pub run_disk: u64,
}

/// How much state each holder in the process has, by its last report.
#[derive(Default)]
pub(super) struct Holdings {
    /// Each holder's run and usage. The place of one that is gone is used again.
    places: Vec<Option<(u64, Usage)>>,
    runs_opened: u64,
    /// What the process had allocated for other things than state, and when.
    others: Option<(u64, Instant)>,
}

/// The sum over some holders, and the largest of them.
#[derive(Default)]
struct Totals {
    holders: u64,
    sum: Usage,
    most_spillable: u64,
    most_fixed: u64,
}

impl Totals {
    fn add(&mut self, usage: &Usage, fixed: u64) {
        self.holders += 1;
        self.sum.spillable += usage.spillable;
        self.sum.pinned += fixed;
        self.sum.disk += usage.disk;
        self.most_spillable = self.most_spillable.max(usage.spillable);
        self.most_fixed = self.most_fixed.max(fixed);
    }

    /// Whether a holder with `own` spillable bytes must spill: state is over the limit, and it is among the largest.
    /// Spillable state always gets a quarter of the limit, or else it would be spilled after every batch.
    fn must_spill(&self, own: u64, limit: u64) -> bool {
        self.sum.spillable > limit.saturating_sub(self.sum.pinned).max(limit / 4) && 2 * own >= self.most_spillable
    }

    fn must_fail(&self, own: u64, limit: u64) -> bool {
        self.sum.pinned > limit.max(ALWAYS_ALLOWED) && own == self.most_fixed
    }
}

impl Holdings {
    pub fn total(&self) -> u64 {
        self.places.iter().flatten().map(|(_, usage)| usage.spillable + usage.pinned + usage.disk).sum()
    }

    /// The room for state, given what else the process holds now.
    fn room(&mut self, budget: &Budget, state: u64) -> u64 {
        let least = budget.memory / 10;
        if state < least {
            return budget.for_state();
        }
        self.others.take_if(|(_, when)| when.elapsed() > MEASURE_EVERY);
        let measure = || ((budget.allocated)().saturating_sub(state), Instant::now());
        let (others, _) = *self.others.get_or_insert_with(measure);
        (budget.memory / 10 * 7).saturating_sub(others).clamp(least, budget.for_state())
    }
}

/// One run's part in the budget.
pub struct Account {
    pub budget: Arc<Budget>,
    run: u64,
    limit: u64,
}

impl Account {
    /// `limit` is the most state that the run may have in memory.
    pub fn open(budget: &Arc<Budget>, limit: u64) -> Arc<Self> {
        let mut holdings = budget.holdings.lock();
        holdings.runs_opened += 1;
        budget.runs.fetch_add(1, Relaxed);
        Arc::new(Self { budget: budget.clone(), run: holdings.runs_opened, limit })
    }

    pub fn holder(self: &Arc<Self>) -> Holder {
        let places = &mut self.budget.holdings.lock().places;
        let place = places.iter().position(Option::is_none).unwrap_or(places.len());
        places.resize(places.len().max(place + 1), None);
        places[place] = Some((self.run, Usage::default()));
        Holder { account: self.clone(), place }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.budget.runs.fetch_sub(1, Relaxed);
    }
}

/// Stands for the state that one task holds for one operator.
pub struct Holder {
    account: Arc<Account>,
    place: usize,
}

impl Holder {
    pub fn budget(&self) -> &Budget {
        &self.account.budget
    }

    pub fn report(&self, own: Usage) -> Allowance {
        let Account { budget, run, limit } = &*self.account;
        let mut holdings = budget.holdings.lock();
        holdings.places[self.place] = Some((*run, own));
        let (mut of_run, mut of_process) = (Totals::default(), Totals::default());
        for (owner, usage) in holdings.places.iter().flatten() {
            of_process.add(usage, usage.pinned + usage.buffered);
            if owner == run {
                of_run.add(usage, usage.pinned);
            }
        }
        let room = holdings.room(budget, of_process.sum.spillable + of_process.sum.pinned);
        let verdict = if of_run.must_fail(own.pinned, *limit) {
            Verdict::PastRunLimit
        } else if of_process.must_fail(own.pinned + own.buffered, budget.for_state()) {
            Verdict::PastProcessLimit
        } else if of_run.must_spill(own.spillable, *limit) || of_process.must_spill(own.spillable, room) {
            Verdict::Spill
        } else {
            Verdict::Keep
        };
        let share = (limit / of_run.holders).min(budget.for_state() / of_process.holders);
        Allowance { verdict, share, run_disk: of_run.sum.disk }
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.account.budget.holdings.lock().places[self.place] = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(holder: &Holder, spillable: u64, pinned: u64) -> Verdict {
        holder.report(Usage { spillable: spillable * MIB, pinned: pinned * MIB, ..Usage::default() }).verdict
    }

    #[test]
    fn the_largest_holders_give_way_when_runs_within_their_limits_fill_the_process() {
        let budget = Budget::new(1024 * MIB, "".into(), || 0);
        let [small, first, second] = [(); 3].map(|()| Account::open(&budget, 4096 * MIB).holder());
        assert_eq!([verdict(&small, 10, 0), verdict(&first, 200, 0)], [Verdict::Keep; 2]);
        assert_eq!([verdict(&second, 200, 0), verdict(&small, 10, 0)], [Verdict::Spill, Verdict::Keep]);
        assert_eq!([verdict(&first, 0, 400), verdict(&small, 0, 10)], [Verdict::PastProcessLimit, Verdict::Keep]);
        drop(first);
        assert_eq!(verdict(&second, 200, 0), Verdict::Keep);
    }

    #[test]
    fn state_gives_way_to_what_else_the_process_has_allocated() {
        let holder = Account::open(&Budget::new(1024 * MIB, "".into(), || 800 * MIB), 4096 * MIB).holder();
        assert_eq!([verdict(&holder, 100, 0), verdict(&holder, 200, 0)], [Verdict::Keep, Verdict::Spill]);
    }
}

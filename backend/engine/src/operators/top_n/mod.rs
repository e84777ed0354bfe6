//! `top_n`: the best rows of each window and group.

mod ranking;
mod released;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use weir_columns::{Builder, Cell, Cells};
use weir_expr::{Expression, Failures};
use weir_model::{
    fault::Fault,
    time::{Millis, Tz},
    topology::Guarantee,
    value::{Column, Type},
};
use weir_plan::{Edge, TimeWindows, TopN};

use self::ranking::{Bounds, Change, Ranking, Row};
use super::{Operator, Step, compile, make};
use crate::{
    batch::{Batch, KeyLayout, Origin},
    route::Route,
    runtime::{Context, Count, Side},
    state::{
        Disk, Entries, Groups, Journal, Restore, Size, State, Store, decode, encode, encode_row, encode_sortable,
        group_of,
    },
};

/// The key group of the windows that end at `end`. All rankings of a window are thus in one task.
pub fn window_group(end: Millis) -> usize {
    group_of(&end.to_le_bytes())
}

pub fn step(top: &TopN, input: &Edge, output: &Edge) -> Step {
    let (top, input, output) = (top.clone(), input.clone(), output.clone());
    let make = make(move |setup| {
        let key = &input.producers[0].key;
        let in_key = |&column: &usize| key.iter().position(|field| field.column() == input.fields[column].column());
        let may_be_stale = input.is_changing() && setup.plan.guarantee() == Guarantee::AtLeastOnce;
        let rules = Arc::new(Rules {
            restated_groups: top.group.iter().map(in_key).collect::<Option<_>>().filter(|_| may_be_stale),
            by: compile(&top.by, input.zone)?,
            descending: top.descending,
            n: top.n,
            group: top.group.clone(),
            input_key: key.iter().map(|field| field.kind).collect(),
            columns: output.select(&output.all()),
            layout: KeyLayout::of(&output.producers[0]),
            zone: input.zone,
            changing: input.is_changing(),
            early: input.time_windows().any(|windows| windows.emit_every.is_some()),
            windows: input.time_windows().cloned().collect(),
        });
        Ok(Ranker { rules, windows: BTreeMap::new(), changed: BTreeSet::new(), spilled: Store::default() })
    });
    Step::routed(Route::Window, make)
}

struct Rules {
    by: Expression,
    descending: bool,
    n: usize,
    group: Vec<usize>,
    /// The types of the key of the input's rows.
    input_key: Vec<Type>,
    /// Where the group's columns are in a result's key. Set under `at_least_once`, where a run that crashed may have
    /// published ranks that this run knows nothing of. Any change, a delete too, then has its whole group reported
    /// again.
    restated_groups: Option<Vec<usize>>,
    /// The input's columns, then `rank`.
    columns: Vec<Column>,
    layout: Arc<KeyLayout>,
    zone: Tz,
    changing: bool,
    /// Whether windows are ranked before they close.
    early: bool,
    windows: Vec<TimeWindows>,
}

struct Ranker {
    rules: Arc<Rules>,
    windows: BTreeMap<Bounds, Ranking>,
    changed: BTreeSet<Bounds>,
    spilled: Store,
}

impl Operator for Ranker {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<(), Fault> {
        let (rules, mut failures) = (self.rules.clone(), Failures::new());
        let Some(bounds) = batch.bounds() else { return Ok(()) };
        let scores = (!batch.is_deletes()).then(|| rules.by.evaluate(&batch.columns, batch.rows(), &mut failures));
        let scored = scores.as_ref().map(|scores| {
            (Cells::new(scores), batch.cells(&rules.group), batch.cells(&(0..batch.columns.len()).collect::<Vec<_>>()))
        });
        let (keys, [mut key, mut group, mut order, mut cells]) = (batch.key_cells(), [const { Vec::new() }; 4]);
        for row in 0..batch.rows() {
            let (start, end) = bounds(row);
            let ranking =
                self.windows.entry((end, start)).or_insert_with(|| Ranking::new((end, start), rules.n, rules.changing));
            let ranked = scored.as_ref().filter(|_| !failures.contains_key(&row));
            order.clear();
            if let Some((scores, groups, columns)) = ranked {
                encode_row(groups, row, &mut group);
                encode_sortable(scores.get(row), rules.descending, &mut order);
                keys.iter().for_each(|column| encode_sortable(column.get(row), false, &mut order));
                if !ranking.has_a_chance(&group, &order) {
                    continue;
                }
                encode_row(columns, row, &mut cells);
            }
            encode_row(&keys, row, &mut key);
            let placed = ranked.map(|_| Row { group: &group, order: &order, cells: &cells });
            let change = Change { window: (end, start), key: &key, row: placed };
            ranking.apply(&change, &self.spilled);
            self.changed.insert(change.window);
            context.journal.record(&change);
            if let Some(places) = &rules.restated_groups {
                group.clear();
                places.iter().for_each(|&place| encode(keys[place].get(row), &mut group));
                ranking.touch(&group);
            }
        }
        context.count(Count::Counted, if batch.is_deletes() { 0 } else { batch.rows() - failures.len() });
        context.set_errors_aside(&batch, Side::Input, failures);
        Ok(())
    }

    fn advance(&mut self, watermark: Millis, context: &mut Context) -> Result<Millis, Fault> {
        while let Some(&window) = self.changed.first().filter(|(end, _)| self.rules.early || *end <= watermark) {
            self.changed.remove(&window);
            self.report(window, context);
        }
        while let Some(ranking) = self.take_final(watermark) {
            context.sweep(false, ranking.size().bytes, ranking);
        }
        Ok(watermark)
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(self)
    }
}

impl Ranker {
    fn take_final(&mut self, watermark: Millis) -> Option<Ranking> {
        let first = self.windows.first_entry()?;
        let is_final = self.rules.windows.iter().all(|windows| windows.final_at(first.key().0) <= watermark);
        let ((end, _), ranking) = is_final.then(|| first.remove_entry())?;
        self.spilled.forget_before(end + 1);
        Some(ranking)
    }

    /// Reports every rank of the groups that changed. The output later drops the ranks that it has already published.
    fn report(&mut self, (end, start): Bounds, context: &mut Context) {
        let (rules, Some(ranking)) = (&self.rules, self.windows.get_mut(&(end, start))) else { return };
        let changed = ranking.take_changed(&self.spilled);
        let builders =
            |columns: &[Column]| columns.iter().map(|column| Builder::new(column.kind, rules.zone)).collect::<Vec<_>>();
        for deletes in [false, true] {
            let (mut key, mut columns) =
                (builders(&rules.layout.columns), builders(if deletes { &[] } else { &rules.columns }));
            for group in &changed {
                let mut rows = ranking.best(group);
                let filled = rows.len();
                for rank in if deletes { filled..ranking.ranks_ever() } else { 0..filled } {
                    let rank = [Cell::Int(rank as i64 + 1)];
                    let key_cells = [Cell::Int(start), Cell::Int(end)].into_iter().chain(decode(group)).chain(rank);
                    key.iter_mut().zip(key_cells).for_each(|(builder, cell)| builder.push(cell));
                    columns
                        .iter_mut()
                        .zip(rows.next().into_iter().flat_map(decode).chain(rank))
                        .for_each(|(builder, cell)| builder.push(cell));
                }
            }
            let times = vec![end - 1; key[0].rows()].into();
            let origin = Origin::Results {
                layout: rules.layout.clone(),
                key: key.iter_mut().map(Builder::finish).collect(),
                deletes,
            };
            context.emit(0, Batch { columns: columns.iter_mut().map(Builder::finish).collect(), times, origin });
        }
    }
}

impl State for Ranker {
    fn size(&self) -> Size {
        // Spilled entries are not counted here, since each ranking's own count includes them.
        let spilled = Size { entries: 0, ..self.spilled.size() };
        self.windows.values().map(Ranking::size).chain([spilled]).sum()
    }

    fn spill(&mut self, disk: &Disk) {
        let (bytes, rankings) = (self.size().spillable, Vec::from_iter(&self.windows));
        self.spilled.write(disk, bytes, |writer| {
            for section in rankings.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
                let keys = section.iter().flat_map(|(_, it)| (0..it.keys_in_memory()).map(move |id| (*it, id)));
                let (end, keys) = (section[0].0.0, Vec::from_iter(keys));
                let name = |at: usize, out: &mut Vec<u8>| keys[at].0.name_for_disk(keys[at].1, out);
                writer.merge(end, keys.len(), name, |at, _, out| keys[at].0.row_for_disk(keys[at].1, out));
            }
        });
        self.windows.values_mut().for_each(Ranking::forget_spilled_rows);
    }

    fn snapshot(&self, groups: Groups, journal: &mut Journal) {
        for (_, ranking) in self.windows.iter().filter(|((end, _), _)| groups.has(|| window_group(*end))) {
            ranking.visit_changes(&self.spilled, |change| journal.record(&change));
        }
    }

    fn replay(&mut self, entries: Entries<'_>, restore: Restore) -> Result<(), Fault> {
        entries.each(|change: Change<'_>| {
            if restore.owns(|| window_group(change.window.0)) {
                let ranking = self.windows.entry(change.window);
                let ranking = ranking.or_insert_with(|| Ranking::new(change.window, self.rules.n, self.rules.changing));
                match restore.released_key {
                    Some(_) => self.rules.convert(&change, |change| ranking.apply(change, &self.spilled)),
                    None => ranking.apply(&change, &self.spilled),
                }
            }
        })
    }

    fn resume(&mut self, watermark: Millis) {
        while self.take_final(watermark).is_some() {}
        for (window, ranking) in &mut self.windows {
            if window.0 <= watermark {
                ranking.take_changed(&self.spilled);
            } else {
                self.changed.insert(*window);
            }
        }
    }
}

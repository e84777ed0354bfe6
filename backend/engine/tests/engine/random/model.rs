//! The batch answer, computed from the whole input in the plainest way. It shares no code with the engine.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use weir_model::time::{DAY, HOUR, Tz, rfc3339};

use super::generate::*;

#[derive(Default)]
pub struct Answer {
    pub out: Vec<Value>,
    pub late_ids: Vec<i64>,
    pub set_aside: BTreeMap<String, u64>,
}

/// An event with its time in milliseconds, and its partition's watermark before it.
#[derive(Clone)]
struct Row {
    event: Event,
    time: i64,
    watermark: i64,
}

struct Model<'a> {
    spec: &'a Spec,
    /// The ids of rows that found their window closed, because their partition was idle or new.
    shut_out: &'a [i64],
    answer: Answer,
}

pub fn bonus(g: i64) -> Option<i64> {
    (g != 3).then_some(g)
}

pub fn answer(spec: &Spec, shut_out: &[i64]) -> Answer {
    let mut model = Model { spec, shut_out, answer: Answer::default() };
    let mut rows = model.read();
    for step in &spec.steps {
        rows = model.apply(*step, rows);
    }
    model.answer.out = match spec.window {
        None => rows.iter().map(|Row { event, .. }| json!({"id": event.id, "k": event.k, "g": event.g, "v": event.v, "a": event.a, "b": event.b.map(|b| b.to_string())})).collect(),
        Some(window) => {
            let results = model.window(window, rows);
            spec.after.iter().fold(results, |results, step| model.after(*step, results))
        }
    };
    model.answer.late_ids.sort();
    for bound in model
        .answer
        .out
        .iter_mut()
        .flat_map(|row| row.as_object_mut().unwrap().iter_mut())
        .filter(|(name, _)| matches!(name.as_str(), "window_start" | "window_end"))
    {
        *bound.1 = json!(rfc3339(Tz::UTC, bound.1.as_i64().unwrap()));
    }
    model.answer
}

impl Model<'_> {
    fn set_aside(&mut self, reason: &str) -> bool {
        *self.answer.set_aside.entry(reason.to_owned()).or_default() += 1;
        false
    }

    fn read(&mut self) -> Vec<Row> {
        let mut rows = Vec::new();
        for events in &self.spec.partitions {
            let mut watermark = i64::MIN;
            for event in events {
                if !event.broken || self.set_aside("bad_record") {
                    let time = event.time * self.spec.unit;
                    rows.push(Row { event: event.clone(), time, watermark });
                    watermark = watermark.max(time - self.spec.lag * self.spec.unit);
                }
            }
        }
        rows
    }

    fn apply(&mut self, step: RowStep, mut rows: Vec<Row>) -> Vec<Row> {
        let key = |on_a: bool, row: &Row| if on_a { row.event.a } else { row.event.b };
        let mut kept: Vec<(i64, i64)> = Vec::new();
        if let RowStep::FirstSeen { .. } = step {
            // Ids rise with the partition, then with the offset.
            rows.sort_by_key(|row| (row.time.max(row.watermark), row.event.id));
        }
        rows.retain_mut(|row| match step {
            RowStep::Filter => row.event.v.is_none_or(|v| v % 4 != 1),
            RowStep::Divide if row.event.v == Some(0) => self.set_aside("error"),
            RowStep::Divide => {
                row.event.v = row.event.v.map(|v| 24 / v);
                true
            }
            RowStep::SplitAndJoin | RowStep::Throttle => true,
            RowStep::Lookup => {
                row.event.v = row.event.v.map(|v| v + bonus(row.event.g).unwrap_or(0));
                true
            }
            RowStep::Dedup { on_a, within } => {
                let (Some(key), within) = (key(on_a, row), within * self.spec.unit) else { return true };
                if row.time + within < row.watermark && !self.is_accepted(row.time, row.watermark) {
                    return self.set_aside("late");
                }
                let new = !kept.iter().any(|(other, time)| *other == key && (time - row.time).abs() <= within);
                kept.extend(new.then_some((key, row.time)));
                new
            }
            RowStep::FirstSeen { on_a, daily } => {
                let (Some(key), day) = (key(on_a, row), row.time.div_euclid(DAY)) else { return true };
                if daily && row.watermark >= (day + 2) * DAY && !self.is_accepted((day + 1) * DAY - 1, row.watermark) {
                    return self.set_aside("late");
                }
                let first = kept
                    .iter()
                    .find(|(other, its_day)| *other == key && (!daily || *its_day == day))
                    .map(|(_, day)| *day);
                kept.extend(first.is_none().then_some((key, day)));
                row.event.v = row.event.v.map(|v| v + first.map_or(1, |first| if first < day { 2 } else { 0 }));
                true
            }
        });
        rows
    }

    fn is_accepted(&self, time: i64, watermark: i64) -> bool {
        self.spec.window.is_some_and(|window| {
            if window.is_timed() { !self.windows_joined(window, time, watermark).is_empty() } else { time >= watermark }
        })
    }

    fn windows_joined(&self, window: Window, time: i64, watermark: i64) -> Vec<(i64, i64)> {
        let (Size::Ticks(length), Size::Ticks(slide)) = (window.length, window.slide) else { unreachable!() };
        let (length, slide) = (length * self.spec.unit, slide * self.spec.unit);
        let ends = (-1..=length / slide + 2).map(|count| (time.div_euclid(slide) + count) * slide);
        let bounds =
            ends.map(|end| (if window.stepped { (end - 1).div_euclid(length) * length } else { end - length }, end));
        let mut holding: Vec<(i64, i64)> = bounds
            .filter(
                |&(start, end)| if window.right { start < time && time <= end } else { start <= time && time < end },
            )
            .collect();
        let is_open = |&(_, end): &(i64, i64)| {
            let deadline = match window.lateness {
                Lateness::Strict => return time >= watermark,
                Lateness::For(ticks) => end + ticks * self.spec.unit,
                Lateness::UntilSix => end.max((time.div_euclid(DAY) + 1) * DAY + 6 * HOUR),
            };
            if window.right { deadline >= watermark } else { deadline > watermark }
        };
        let first_is_open = is_open(&holding[0]);
        holding.retain(|bounds| if window.stepped { is_open(bounds) } else { first_is_open });
        holding
    }

    fn window(&mut self, window: Window, rows: Vec<Row>) -> Vec<Value> {
        let mut by_key: BTreeMap<_, Vec<Row>> = BTreeMap::new();
        for row in rows {
            let is_in_time = self.is_accepted(row.time, row.watermark) && !self.shut_out.contains(&row.event.id);
            if is_in_time || self.set_aside("late") {
                by_key
                    .entry((row.event.k.filter(|_| window.keys > 0), (window.keys > 1).then_some(row.event.g)))
                    .or_default()
                    .push(row);
            } else {
                self.answer.late_ids.push(row.event.id);
            }
        }
        let mut results = Vec::new();
        for ((k, g), rows) in by_key {
            let firings = if window.is_timed() { self.timed(window, rows) } else { self.counted(window, rows) };
            for (sequence, ((start, end), rows)) in firings.into_iter().enumerate() {
                let mut result = aggregates(&rows);
                let own = [
                    ("k", json!(k), window.keys > 0),
                    ("g", json!(g), window.keys > 1),
                    ("window_seq", json!(sequence + 1), !window.is_timed()),
                    ("window_start", json!(start), true),
                    ("window_end", json!(end), true),
                ];
                own.into_iter().filter(|(.., present)| *present).for_each(|(name, value, _)| result[name] = value);
                results.push(result);
            }
        }
        results
    }

    fn timed(&self, window: Window, rows: Vec<Row>) -> Vec<((i64, i64), Vec<Row>)> {
        let mut windows: BTreeMap<(i64, i64), Vec<Row>> = BTreeMap::new();
        for row in rows {
            self.windows_joined(window, row.time, row.watermark)
                .into_iter()
                .for_each(|bounds| windows.entry(bounds).or_default().push(row.clone()));
        }
        windows.into_iter().collect()
    }

    fn counted(&self, window: Window, mut rows: Vec<Row>) -> Vec<((i64, i64), Vec<Row>)> {
        // Ids rise with the partition, then with the offset.
        rows.sort_by_key(|row| (row.time, row.event.id));
        let (unit, mut firings, mut since) = (self.spec.unit, Vec::new(), 0);
        for (at, row) in rows.iter().enumerate() {
            if at > 0 && row.time - rows[at - 1].time >= window.forget_after * unit {
                since = at;
            }
            let so_far = &rows[since..=at];
            let end = match window.slide {
                Size::Rows(slide) => (so_far.len() as i64 % slide == 0).then_some(row.time),
                Size::Ticks(slide) => Some((row.time.div_euclid(slide * unit) + 1) * slide * unit)
                    .filter(|end| rows.get(at + 1).is_none_or(|next| next.time >= *end)),
            };
            let Some(end) = end else { continue };
            firings.push(match window.length {
                Size::Ticks(length) => (
                    (end - length * unit, end),
                    so_far.iter().filter(|row| row.time > end - length * unit).cloned().collect(),
                ),
                Size::Rows(length) => {
                    let held = &so_far[so_far.len().saturating_sub(length as usize)..];
                    ((held[0].time, end), held.to_vec())
                }
            });
        }
        firings
    }

    fn after(&mut self, step: ResultStep, mut results: Vec<Value>) -> Vec<Value> {
        let int = |row: &Value, column: &str| row[column].as_i64();
        match step {
            ResultStep::OddCounts => results.retain(|row| int(row, "n").is_some_and(|n| n % 2 == 1 || n > 4)),
            ResultStep::Divide => results.retain_mut(|row| match (int(row, "total"), int(row, "n").unwrap() - 2) {
                (Some(_), 0) => self.set_aside("error"),
                (total, divisor) => {
                    row["total"] = json!(total.map(|total| total / divisor));
                    true
                }
            }),
            ResultStep::Top { n, by_key, ascending } => {
                results.sort_by_key(|row| {
                    (
                        row["total"].is_null(),
                        int(row, "total").map(|total| if ascending { total } else { -total }),
                        row["k"].is_null(),
                        row["k"].as_str().map(str::to_owned),
                        int(row, "g"),
                    )
                });
                let mut ranks: BTreeMap<_, usize> = BTreeMap::new();
                results.retain_mut(|row| {
                    let rank = ranks
                        .entry((int(row, "window_start"), int(row, "window_end"), by_key.then(|| row["k"].to_string())))
                        .or_default();
                    *rank += 1;
                    row["rank"] = json!(*rank);
                    *rank <= n
                });
            }
            ResultStep::Again { length } => {
                let (length, mut windows) = (length * self.spec.unit, BTreeMap::<i64, Vec<Option<i64>>>::new());
                results.iter().for_each(|row| {
                    windows
                        .entry((int(row, "window_end").unwrap() - 1).div_euclid(length) * length)
                        .or_default()
                        .push(int(row, "total"))
                });
                let result = |(start, totals): (i64, Vec<Option<i64>>)| json!({"window_start": start, "window_end": start + length, "n": totals.len(), "total": totals.into_iter().flatten().reduce(|a, b| a + b)});
                results = windows.into_iter().map(result).collect();
            }
        }
        results
    }
}

fn aggregates(rows: &[Row]) -> Value {
    let (events, distinct) =
        (|| rows.iter().map(|row| &row.event), |values: Vec<i64>| values.into_iter().collect::<BTreeSet<_>>().len());
    let values = || events().filter_map(|event| event.v);
    json!({
        "n": rows.len(),
        "total": values().reduce(|a, b| a + b),
        "low": values().min(),
        "last": events().filter_map(|event| event.k).max(),
        "kinds": distinct(values().collect()),
        "big": distinct(events().filter(|event| event.v > Some(2)).filter_map(|event| event.a).collect()),
        "about": distinct(events().filter_map(|event| event.b).collect()),
    })
}

//! The past of every series, at three grains. A subject's series are stored together in compressed
//! blocks, so a write is one row for many seconds and a chart reads about a hundred rows.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use weir_model::{
    sample::{History, Measured},
    time::{DAY, HOUR, Millis},
};
use weir_store::metrics::MetricBlock;

use super::rates::rounded;

const FORMAT: u8 = 1;
const MINUTE: Millis = 60_000;

#[derive(Clone, Copy)]
pub(super) struct Grain {
    pub step: Millis,
    /// The time that one block covers.
    pub span: Millis,
    /// The longest range that is read at this grain.
    serves: Millis,
    pub kept: Millis,
}

pub(super) const GRAINS: [Grain; 3] = [
    Grain { step: 1000, span: 10_000, serves: 10 * MINUTE, kept: 15 * MINUTE },
    // A little more than a day, for rules that look at the same time yesterday.
    Grain { step: MINUTE, span: 10 * MINUTE, serves: DAY, kept: DAY + 2 * HOUR },
    Grain { step: 30 * MINUTE, span: 6 * HOUR, serves: 30 * DAY, kept: 31 * DAY },
];

impl Grain {
    /// The finest that covers `from` to `to`, if any does.
    pub fn of(from: Millis, to: Millis, now: Millis) -> Option<Self> {
        GRAINS.into_iter().find(|grain| to - from <= grain.serves && now - from <= grain.kept)
    }
}

/// The values that fell into one step.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Point {
    value: f64,
    count: u32,
}

impl Point {
    /// Merges `other` into this point: the larger value if the series is a maximum, else the weighted mean.
    fn add(&mut self, other: Self, is_maximum: bool) {
        if other.count > 0 {
            self.count += other.count;
            let weight = f64::from(other.count) / f64::from(self.count);
            self.value =
                if is_maximum { self.value.max(other.value) } else { self.value + (other.value - self.value) * weight };
        }
    }
}

fn is_maximum(series: &str) -> bool {
    matches!(series, "latency_max_ms" | "restarts")
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Block {
    /// The time of its first value. A block that goes on after a restart has a start of its own.
    start: Millis,
    /// The points of each series, from the step in which `start` lies.
    series: IndexMap<String, Vec<Point>>,
}

impl Block {
    pub fn decode(body: &[u8]) -> Option<Self> {
        postcard::from_bytes(&zstd::decode_all(body.strip_prefix(&[FORMAT])?).ok()?).ok()
    }

    fn encode(&self) -> Option<Vec<u8>> {
        Some([vec![FORMAT], zstd::bulk::compress(&postcard::to_stdvec(self).ok()?, 1).ok()?].concat())
    }
}

/// The blocks of this node that are unfinished or not yet stored, by subject and grain.
#[derive(Default)]
pub(super) struct Recorder(HashMap<String, [Vec<Block>; 3]>);

impl Recorder {
    pub fn record(&mut self, subject: String, at: Millis, sample: &dyn Measured) {
        let blocks = self.0.entry(subject).or_default();
        for (grain, blocks) in GRAINS.iter().zip(&mut *blocks) {
            if blocks.last().is_none_or(|last| last.start / grain.span != at / grain.span || at < last.start) {
                // Drops blocks past their retention, which would otherwise pile up while the database is down.
                blocks.retain(|block| block.start > at - grain.kept);
                blocks.push(Block { start: at, series: IndexMap::new() });
            }
        }
        let mut name = String::new();
        sample.gauges(&mut |prefix, metric, value| {
            name.replace_range(.., prefix);
            name.push_str(metric);
            for (grain, block) in GRAINS.iter().zip(blocks.iter_mut().filter_map(|blocks| blocks.last_mut())) {
                let known = block.series.get_index_of(&name);
                let index = known.unwrap_or_else(|| block.series.insert_full(name.clone(), Vec::new()).0);
                let (points, step) = (&mut block.series[index], (at / grain.step - block.start / grain.step) as usize);
                points.resize(points.len().max(step + 1), Point::default());
                points[step].add(Point { value, count: 1 }, is_maximum(&name));
            }
        });
    }

    /// What to store now: the blocks that were finished by `at`, and with `unfinished` the others too.
    pub fn unsaved(&self, at: Millis, unfinished: bool) -> Vec<MetricBlock> {
        let mut unsaved = Vec::new();
        for (subject, blocks) in &self.0 {
            for (grain, blocks) in GRAINS.iter().zip(blocks) {
                let due = blocks.iter().filter(|block| unfinished || block.start / grain.span < at / grain.span);
                unsaved.extend(due.filter_map(|block| {
                    Some(MetricBlock {
                        subject: subject.clone(),
                        step: grain.step,
                        start: block.start,
                        body: block.encode()?,
                    })
                }));
            }
        }
        unsaved
    }

    /// Drops the blocks that were finished by `at`, now that they are stored.
    pub fn saved(&mut self, at: Millis) {
        self.0.retain(|_, blocks| {
            for (grain, blocks) in GRAINS.iter().zip(&mut *blocks) {
                blocks.retain(|block| block.start / grain.span >= at / grain.span);
            }
            blocks.iter().any(|blocks| !blocks.is_empty())
        });
    }

    pub fn blocks(&self, subject: &str, grain: Grain) -> Vec<Block> {
        let index = GRAINS.iter().position(|known| known.step == grain.step);
        self.0.get(subject).zip(index).map(|(blocks, index)| blocks[index].clone()).unwrap_or_default()
    }
}

/// Merges blocks into one point for each step after `from` up to `to`. If a block comes twice, the later copy counts.
pub(super) fn assemble(
    blocks: impl Iterator<Item = Block>,
    grain: Grain,
    (from, to): (Millis, Millis),
    wanted: impl Fn(&str) -> bool,
) -> History {
    let steps = from / grain.step + 1..=to / grain.step;
    let times: Vec<Millis> = steps.clone().map(|step| step * grain.step).collect();
    let mut series: IndexMap<String, Vec<Point>> = IndexMap::new();
    let blocks: IndexMap<Millis, Block> = blocks.map(|block| (block.start, block)).collect();
    for (start, block) in blocks {
        for (name, points) in block.series.into_iter().filter(|(name, _)| wanted(name)) {
            let is_maximum = is_maximum(&name);
            let laid = series.entry(name).or_insert_with(|| vec![Point::default(); times.len()]);
            for (step, point) in (start / grain.step..).zip(points).filter(|(step, _)| steps.contains(step)) {
                laid[(step - steps.start()) as usize].add(point, is_maximum);
            }
        }
    }
    let values =
        |points: Vec<Point>| points.iter().map(|point| (point.count > 0).then(|| rounded(point.value))).collect();
    History {
        step_ms: grain.step,
        times,
        series: series.into_iter().map(|(name, points)| (name, values(points))).collect(),
    }
}

#[cfg(test)]
mod tests {
    use weir_model::sample::TopologySample;

    use super::*;

    #[test]
    fn a_minute_that_spans_a_restart_is_the_mean_of_its_seconds_and_the_highest_maximum() {
        let mut stored = HashMap::new();
        for seconds in [120..135, 150..180] {
            let mut recorder = Recorder::default();
            for second in seconds {
                let value = if second < 140 { 100.0 } else { 10.0 };
                let sample = TopologySample { rows_in_rate: value, latency_max_ms: Some(value), ..Default::default() };
                recorder.record("t".into(), second * 1000, &sample);
                let blocks = recorder.unsaved(second * 1000, second % 15 == 14);
                stored.extend(blocks.into_iter().map(|block| ((block.step, block.start), block.body)));
                recorder.saved(second * 1000);
            }
        }
        let read = |grain: Grain, range| {
            let blocks = stored.iter().filter(|((step, _), _)| *step == grain.step);
            assemble(blocks.map(|(_, body)| Block::decode(body).unwrap()), grain, range, |_| true)
        };
        let minutes = read(GRAINS[1], (0, 180_000));
        assert_eq!(minutes.times, [60_000, 120_000, 180_000]);
        assert_eq!(minutes.series["rows_in_rate"], [None, Some(40.0), None]);
        assert_eq!(minutes.series["latency_max_ms"], [None, Some(100.0), None]);
        assert_eq!(read(GRAINS[0], (132_000, 135_000)).series["rows_in_rate"], [Some(100.0), Some(100.0), None]);
        assert_eq!(read(GRAINS[2], (-2 * HOUR, 180_000)).series["rows_in_rate"].last(), Some(&Some(40.0)));
    }
}

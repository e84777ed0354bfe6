//! Both sides' sums over time, in a bounded number of points.

use weir_model::{
    reconciliation::Series,
    time::{DAY, HOUR, Millis},
};

const MAX_POINTS: usize = 1500;
/// Each is a multiple of the one before, so that points merge whole.
const WIDTHS: [Millis; 10] = [1, 1000, 10_000, 60_000, 300_000, HOUR, DAY, 10 * DAY, 100 * DAY, 10_000 * DAY];

/// For each column, the sum on each side.
type Sums = Vec<[Option<f64>; 2]>;

#[derive(Default)]
pub(super) struct Chart {
    width: usize,
    points: Vec<(Millis, Sums)>,
}

impl Chart {
    /// Adds a row's numbers to the sums at `time`. Rows must come in order of time. `side` is 0 for the real-time side
    /// and 1 for the offline side.
    pub fn add(&mut self, time: Millis, side: usize, cells: &[Option<&str>]) {
        for (sums, cell) in self.point(time, cells.len()).iter_mut().zip(cells) {
            if let Some(number) = cell.and_then(|cell| cell.parse::<f64>().ok()).filter(|number| number.is_finite()) {
                *sums[side].get_or_insert(0.0) += number;
            }
        }
        while self.points.len() > MAX_POINTS && self.width + 1 < WIDTHS.len() {
            self.width += 1;
            for (time, merged) in std::mem::take(&mut self.points) {
                let point = self.point(time, merged.len());
                for (sum, part) in point.iter_mut().flatten().zip(merged.into_iter().flatten()) {
                    *sum = part.map(|part| part + sum.unwrap_or(0.0)).or(*sum);
                }
            }
        }
    }

    fn point(&mut self, time: Millis, columns: usize) -> &mut Sums {
        let first = self.points.first().map_or(time, |first| first.0);
        let time = time - (time - first) % WIDTHS[self.width];
        if self.points.last().is_none_or(|last| last.0 != time) {
            self.points.push((time, vec![[None; 2]; columns]));
        }
        let last = self.points.len() - 1;
        &mut self.points[last].1
    }

    /// Both sides' sums for the column at `index`, or `None` if it has had no number.
    pub fn series(&self, index: usize, column: &str) -> Option<Series> {
        let [realtime, offline] =
            [0, 1].map(|side| self.points.iter().map(|(_, sums)| sums[index][side]).collect::<Vec<_>>());
        let has_numbers = realtime.iter().chain(&offline).any(Option::is_some);
        let times = self.points.iter().map(|(time, _)| *time).collect();
        has_numbers.then(|| Series { column: column.to_owned(), times, realtime, offline })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_series_is_merged_into_even_points_with_the_same_total() {
        let mut chart = Chart::default();
        (0..6000).for_each(|minute| chart.add(minute * 60_000, 1, &[Some("2")]));
        let series = chart.series(0, "gmv").unwrap();
        assert_eq!((series.offline, series.realtime), (vec![Some(10.0); 1200], vec![None; 1200]));
    }
}

//! `dedup`. Flink's own deduplication forgets keys by the wall clock, so a backlog would lose rows that a
//! live run keeps. This goes by event time alone, in steps that each free their state:
//!
//! 1. A row goes if a repeat with the same time or a later one is before it in its partition. Punctual rows are at
//!    most `lag` out of order, so with `within` no shorter the embedded engine never keeps such a row. What is left
//!    of a partition is in order of time, which is the only order that the other steps know.
//! 2. Of several partitions' rows at one instant, one stays.
//! 3. A row with none in the `within` before it is kept.
//! 4. A row that has one is still kept if it is the first that is more than `within` after a kept row.
//!
//! Every row takes every step: a union of ways would cost the job its `idle_after`, see `tasks`.

use weir_model::{
    message::{Message, message},
    problem::Problem,
    time::Millis,
    units::Interval,
    value::Type,
};
use weir_plan::Dedup;

use super::{Step, USE_EMBEDDED, aggregate::check_key, order::Order, rows::Rows, text, window::require_own_time};

impl Step<'_> {
    pub(super) fn dedup(&mut self, dedup: &Dedup, input: Rows) -> Result<Rows, Problem> {
        require_own_time(&input)?;
        check_key(&input.columns, &dedup.key)?;
        self.require_known_order(dedup, &input.order)?;
        if dedup.bloom.is_some() {
            return Err(Problem::new(message!("flink-without-bloom"), message!("use-exact")).option("method"));
        }
        text::checked_interval(2 * dedup.within + 1).map_err(|problem| problem.option("within"))?;
        // Released twice, since the steps of a `dedup` release rows to each other.
        let input = self.release(input);
        let mut rows = self.release(input);
        rows = self.keyed(&dedup.key, rows);
        let (passed, mut view) = (rows.names().join(", "), rows.view.clone());
        let (ahead, moved) = (self.name("ahead"), self.name("moved"));
        if let Order::Log(log) = &rows.order {
            self.script.idleness.wait_for(&Rows { rejoined: true, ..Rows::default() });
            self.probe("WindowRank", ahead.clone());
            view = self.view(&paired(&view, &ahead, log.lag));
            view = self.view(&in_order(&view, &passed, &ahead));
            view = self.view(&first_at_each_instant(&view, &passed, "dedup_key", "row_time"));
        } else {
            self.probe("Match", format!("AS {moved}"));
        }
        rows.unseen.retain(|name, _| name != "dedup_key" && name != "instant");
        view = self.view(&counted(&view, dedup.within));
        view = self.view(&linked(&view, dedup.within));
        Ok(Rows { view: self.view(&kept(&view, &rows.names(), &moved, dedup.within)), ..rows })
    }

    fn require_known_order(&self, dedup: &Dedup, order: &Order) -> Result<(), Problem> {
        let refused =
            |option: &str, message: Message, remedy: Message| Err(Problem::new(message, remedy).option(option));
        match (order, self.vertex.input.as_ref()) {
            (Order::Log(log), _) if log.lag > dedup.within => {
                let lag = Interval(log.lag);
                let message = message!("flink-dedup-disorder", lag);
                refused("within", message, message!("make-at-least-lag", lag))
            }
            (Order::Time, Some(edge)) => {
                let (key, has_bounds) =
                    (edge.fingerprints(&dedup.key), |at: usize, bounds: usize| (bounds..bounds + 2).contains(&at));
                let mut own = edge
                    .producers
                    .iter()
                    .flat_map(|it| it.key.iter().enumerate().filter(move |(at, _)| !has_bounds(*at, it.bounds)));
                if own.all(|(_, field)| key.contains(&field.fingerprint)) {
                    return Ok(());
                }
                refused("key", message!("flink-dedup-window-results"), message!("name-whole-window-key"))
            }
            (Order::Log(_), _) => Ok(()),
            _ => {
                let message = message!("flink-dedup-ties");
                refused("input", message, message!("unite-only-sources", otherwise = USE_EMBEDDED))
            }
        }
    }

    /// Adds the key as text, and the time as a number. A row with a null in its key gets a key of its own.
    fn keyed(&mut self, key: &[usize], mut rows: Rows) -> Rows {
        let spelt = Vec::from_iter(rows.sql(key).iter().map(|value| format!("HEX(CAST({value} AS STRING))")));
        let own = text::key(&Vec::from_iter(rows.unseen.keys().cloned()));
        rows.hide("dedup_key", Type::String, format!("COALESCE(CONCAT({}), {own})", spelt.join(", ' ', ")));
        rows.hide("instant", Type::Timestamp, self.clock.instant_of_row_time("row_time"));
        self.select(&rows)
    }
}

// `released` has these queries too, so a change to the rows that Flink stores for them needs a copy there.

/// The first step. A join pairs each row with itself, and with each repeat that has overtaken it. It holds the
/// watermark back by `lag`, and reaches both ways only so as to remember rows for as long. A late row finds no partner,
/// and goes on to be counted.
pub(super) fn paired(keyed: &str, ahead: &str, lag: Millis) -> String {
    let lag = text::interval(lag);
    format!(
        "SELECT own.*, COALESCE(other.read_at, own.read_at) AS {ahead}\n\
         FROM {keyed} AS own LEFT JOIN {keyed} AS other\n  \
         ON other.dedup_key = own.dedup_key AND other.read_from = own.read_from\n  \
         AND other.row_time BETWEEN own.row_time - {lag} AND own.row_time + {lag}\n  \
         AND (other.read_at = own.read_at OR (other.read_at < own.read_at AND other.instant > own.instant))"
    )
}

/// The rows that no repeat has overtaken.
pub(super) fn in_order(paired: &str, columns: &str, ahead: &str) -> String {
    let first = first_at_each_instant(paired, columns, "dedup_key, read_from", &format!("read_at, {ahead}"));
    format!("{first} AND {ahead} = read_at")
}

/// The third step counts each key's rows in the last `within`.
pub(super) fn counted(view: &str, within: Millis) -> String {
    format!(
        "SELECT *, COUNT(*) OVER (\n  PARTITION BY dedup_key ORDER BY row_time\n  \
         RANGE BETWEEN {} PRECEDING AND CURRENT ROW) AS nearby\nFROM {view}",
        text::interval(within)
    )
}

/// The input of the last step. A row with none in the `within` before it starts a new chain of kept rows, so it gets an
/// earlier copy of itself that stands in for the last kept row.
pub(super) fn linked(counted: &str, within: Millis) -> String {
    format!(
        "SELECT *, instant + moved AS link_time\nFROM {counted} CROSS JOIN UNNEST(\n  \
         CASE WHEN nearby = 1 THEN ARRAY[CAST({} AS BIGINT), 0] ELSE ARRAY[CAST(0 AS BIGINT)] END) AS copies(moved)",
        -within - 1
    )
}

/// The last step. Each match runs from a kept row to the next, and gives that one.
pub(super) fn kept(linked: &str, columns: &[String], moved: &str, within: Millis) -> String {
    let measures = columns.iter().enumerate().map(|(at, column)| format!("next_row.{column} AS measure_{at}"));
    let restored = columns.iter().enumerate().map(|(at, column)| format!("measure_{at} AS {column}"));
    let (measures, restored) = (Vec::from_iter(measures).join(", "), Vec::from_iter(restored).join(", "));
    let horizon = text::interval(2 * within + 1);
    format!(
        "SELECT {restored}, match_time AS row_time\nFROM {linked} MATCH_RECOGNIZE (\n  \
         PARTITION BY dedup_key ORDER BY row_time, moved\n  \
         MEASURES {measures}, next_row.moved AS {moved}, MATCH_ROWTIME() AS match_time\n  \
         AFTER MATCH SKIP TO LAST next_row\n  \
         PATTERN (kept_row repeats*? next_row) WITHIN {horizon}\n  \
         DEFINE repeats AS repeats.link_time <= kept_row.link_time + {within},\n    \
         next_row AS next_row.link_time > kept_row.link_time + {within})\nWHERE {moved} = 0"
    )
}

pub(super) fn first_at_each_instant(view: &str, columns: &str, key: &str, order: &str) -> String {
    format!(
        "SELECT {columns}, window_time AS row_time\nFROM (SELECT *, ROW_NUMBER() OVER (\n  \
         PARTITION BY window_start, window_end, {key} ORDER BY {order}) AS place\n  FROM {})\nWHERE place = 1",
        text::by_instant(view)
    )
}

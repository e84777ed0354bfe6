//! A rule on a result column. It reads the output's stream and judges each key's present value, against that
//! key's own earlier values. What counts as present depends on the kind of result: see [`Lifetime`].

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;
use weir_connectors::offline::Members;
use weir_model::{
    alert::AlertRule,
    engine::Start,
    message::{self, message},
    records::Message,
    time::{DAY, HOUR, Millis, Tz, now, parse_moment},
};
use weir_plan::Grid;

use super::{
    Alerts,
    conditions::{LOOK_EVERY, RuleState, baseline_range, breach, mean},
};
use crate::{Result, catalog::output_of};

/// The most keys whose earlier values are kept.
/// Results of further keys are only checked against the thresholds, as they arrive.
const MAX_KEYS: usize = 1000;
const MAX_POINTS: Millis = 1500;
const NAMED_KEYS: usize = 3;
/// A result that arrived up to this long before the rule started counts as new, and may raise an alert by itself.
const NEWS: Millis = 5000;
/// How long a result with [`Lifetime::Event`] counts as its key's present value.
const EVENT_LIFE: Millis = 30_000;
/// Empty windows stop counting as 0 for a key once it has had no result for this long, and for two windows.
const MISSED_FOR: Millis = DAY;

/// How long a result is the present value of its key.
#[derive(Clone, Copy)]
enum Lifetime {
    /// Until the next of these windows, in which a key without a result counts as 0.
    Window(Grid),
    /// Until it is replaced or deleted, as a total is.
    UntilReplaced,
    /// For a moment, as an appended row or a session is.
    Event,
}

pub(super) async fn follow(alerts: &Alerts, rule: &AlertRule, state: &Mutex<RuleState>) -> Result<()> {
    let name = rule.topology.as_deref().unwrap_or_default();
    let topology = alerts.catalog.deployed_topology(name).await?.1;
    let (plan, (id, _)) = (alerts.catalog.plan_of(&topology).await?, output_of(&topology, rule.output.as_deref())?);
    let shape = plan.shape_of(id).unwrap_or_default();
    let has = |column: &str| shape.key.iter().chain(&shape.columns).any(|it| it.name == column);
    let lifetime = match plan.windows_before(id).next() {
        Some(windows) if has("window_end") && !has("window_seq") => Lifetime::Window(windows.ends),
        _ if shape.changing && !has("window_end") => Lifetime::UntilReplaced,
        _ => Lifetime::Event,
    };
    let mut column = Column::new(rule.clone(), lifetime, now() - NEWS);
    let start = match lifetime {
        Lifetime::UntilReplaced => Start::Earliest,
        _ => Start::Time(now() - column.memory().max(HOUR)),
    };
    let (mut results, mut watermark) = (alerts.logs.own_results(&topology, Some(id), start).await?, None);
    loop {
        let take = |message: Message<'_>, arrival| {
            column.take(message, arrival);
            Ok(())
        };
        results.catch_up(take).await?;
        if column.has_results || matches!(lifetime, Lifetime::Event) {
            state.lock().note(column.breach(watermark, now()), column.passing.take());
        }
        // The watermark is read before the sleep, so that the next turn has the results of the windows it closed.
        watermark = alerts.store.last_checkpoint(name).await?.and_then(|stored| {
            let checkpoint = stored.body.checkpoint;
            checkpoint.watermark.filter(|_| !checkpoint.drained)
        });
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

struct Column {
    rule: AlertRule,
    lifetime: Lifetime,
    news_from: Millis,
    /// How far back a baseline reaches.
    horizon: Millis,
    has_results: bool,
    /// The end of the newest window that has a result, of any key.
    newest: Millis,
    /// Each key's values by time.
    keys: HashMap<String, BTreeMap<Millis, f64>>,
    passing: Option<message::Message>,
}

impl Column {
    fn new(rule: AlertRule, lifetime: Lifetime, news_from: Millis) -> Self {
        let horizon = rule.change.map_or(0, |change| -baseline_range(change, 0).0);
        let keys = HashMap::new();
        Self { rule, lifetime, news_from, horizon, has_results: false, newest: Millis::MIN, keys, passing: None }
    }

    /// How long after its last result a key still matters.
    fn memory(&self) -> Millis {
        let Lifetime::Window(ends) = self.lifetime else { return self.horizon.max(EVENT_LIFE) };
        self.horizon.max(2 * ends.every.longest()).max(if self.rule.below.is_some() { MISSED_FOR } else { 0 })
    }

    fn take(&mut self, message: Message<'_>, arrival: Millis) {
        let mut members = Members::default();
        let _ = message.key.map(|key| members.add(key));
        let mut names: Vec<String> =
            members.names().filter(|name| !name.starts_with("window_")).map(str::to_owned).collect();
        names.sort();
        let _ = message.value.map(|value| members.add(value));
        let cell = |name: &str| members.cell(name).map(String::from);
        let is_windowed = matches!(self.lifetime, Lifetime::Window(_));
        let window_end = cell("window_end").filter(|_| is_windowed).and_then(|end| parse_moment(Tz::UTC, &end));
        let time = window_end.unwrap_or(arrival);
        let is_newer = time > self.newest;
        (self.has_results, self.newest) = (true, self.newest.max(time));
        if is_newer && self.keys.len() >= MAX_KEYS {
            self.make_room();
        }
        let is_wanted = |(name, wanted): (&String, _)| cell(name).as_deref().unwrap_or("null") == text_of(wanted);
        if !self.rule.only.iter().all(is_wanted) {
            return;
        }
        let key =
            names.iter().map(|name| format!(" {name}={}", cell(name).as_deref().unwrap_or("null"))).collect::<String>();
        let value = self.rule.column.as_deref().and_then(cell).and_then(|text| text.parse::<f64>().ok());
        let Some(value) = value else {
            if let Some(values) = self.keys.get_mut(&key) {
                values.retain(|known, _| window_end.is_some_and(|end| end != *known));
            }
            return;
        };
        let mut unremembered = BTreeMap::new();
        let has_room = self.keys.len() < MAX_KEYS || self.keys.contains_key(&key);
        let values = if has_room { self.keys.entry(key.clone()).or_default() } else { &mut unremembered };
        // Of values that lie close together only the last is kept.
        let spacing = self.horizon / MAX_POINTS;
        if let Some((&last, _)) = values
            .last_key_value()
            .filter(|(last, _)| spacing > 0 && **last < time && **last / spacing == time / spacing)
        {
            values.remove(&last);
        }
        values.insert(time, value);
        while values.len() > 2 && values.first_key_value().is_some_and(|(first, _)| *first < time - self.horizon) {
            values.pop_first();
        }
        if arrival >= self.news_from && (time >= self.newest || !is_windowed) && self.passing.is_none() {
            self.passing = judge_last(&self.rule, &key, values).map(|breach| message!("sentence", message = breach));
        }
    }

    /// Forgets the keys that no baseline needs any more, even those whose empty windows still count as 0.
    fn make_room(&mut self) {
        let needed_from = match self.lifetime {
            Lifetime::Window(ends) => self.newest - self.horizon.max(ends.every.longest()),
            Lifetime::UntilReplaced => Millis::MIN,
            Lifetime::Event => self.newest - self.memory(),
        };
        self.keys.retain(|_, values| values.last_key_value().is_some_and(|(last, _)| *last >= needed_from));
    }

    /// How a key breaks the rule now. The windows up to the `watermark` have closed.
    fn judge(
        &self,
        key: &str,
        values: &BTreeMap<Millis, f64>,
        watermark: Option<Millis>,
        at: Millis,
    ) -> Option<message::Message> {
        let last = values.last_key_value().map(|(time, _)| *time);
        let ends = match self.lifetime {
            Lifetime::Window(ends) => ends,
            Lifetime::Event if last? < at - EVENT_LIFE => return None,
            Lifetime::Event | Lifetime::UntilReplaced => return judge_last(&self.rule, key, values),
        };
        // Without a watermark, a window is taken to be complete once a later one has a result.
        let closed = ends.up_to(watermark.unwrap_or(self.newest - 1));
        if last >= Some(closed) {
            return judge_last(&self.rule, key, values);
        }
        if !self.rule.only.is_empty() || last? >= closed - self.memory() {
            let before = values.get(&ends.up_to(closed - 1)).copied();
            let breach = judge(&self.rule, key, values, (closed, 0.0), before)?;
            return Some(message!("breach-without-result", breach));
        }
        None
    }

    fn breach(&self, watermark: Option<Millis>, at: Millis) -> Option<message::Message> {
        let mut breaches: Vec<_> =
            self.keys.iter().filter_map(|(key, values)| self.judge(key, values, watermark, at)).collect();
        // A key named in the rule's `only` counts as 0 in an empty window, even if no result of it has been read.
        if self.keys.is_empty() {
            let named = self.rule.only.iter().map(|(name, wanted)| format!(" {name}={}", text_of(wanted)));
            breaches.extend(self.judge(&named.collect::<String>(), &BTreeMap::new(), watermark, at));
        }
        breaches.sort_by_cached_key(ToString::to_string);
        let more = breaches.split_off(breaches.len().min(NAMED_KEYS)).len();
        let more = if more > 0 { message!("and-more-breaches", count = more) } else { message::Message::default() };
        let named = message::Message::join(&breaches, |first, rest| message!("clauses", first, rest));
        (!breaches.is_empty()).then(|| message!("alert-column-rule", breaches = named, more))
    }
}

fn text_of(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn judge_last(rule: &AlertRule, key: &str, values: &BTreeMap<Millis, f64>) -> Option<message::Message> {
    let mut newest_first = values.iter().rev().map(|(time, value)| (*time, *value));
    let last = newest_first.next()?;
    judge(rule, key, values, last, newest_first.next().map(|(_, value)| value))
}

/// `before` is the value that came just before this one.
fn judge(
    rule: &AlertRule,
    key: &str,
    values: &BTreeMap<Millis, f64>,
    (time, value): (Millis, f64),
    before: Option<f64>,
) -> Option<message::Message> {
    let earlier = rule.change.and_then(|change| {
        let (from, to) = baseline_range(change, time);
        let within = mean(values.range(from..=to.min(time - 1).max(from)).map(|(_, value)| *value));
        // Windows may be further apart than `over`.
        within.or(before.filter(|_| to == time))
    });
    let (column, breach) = (rule.column.as_deref()?, breach(rule, value, earlier)?);
    Some(match key.strip_prefix(' ') {
        Some(key) => message!("column-breach-for-key", column, key, breach),
        None => message!("column-breach", column, breach),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use weir_model::time::rfc3339;

    use super::*;

    fn empty(mut rule: serde_json::Value, lifetime: Lifetime) -> Column {
        (rule["name"], rule["column"]) = (json!("r"), json!("gmv"));
        Column::new(serde_json::from_value(rule).unwrap(), lifetime, 0)
    }

    fn column(rule: serde_json::Value, results: &[(&str, Millis, f64)]) -> Column {
        let mut column = empty(rule, Lifetime::Window(Grid { zone: Tz::UTC, every: "1h".parse().unwrap() }));
        for (city, end, gmv) in results {
            let (key, value) = (
                json!({"city": city, "window_end": rfc3339(Tz::UTC, *end)}).to_string(),
                json!({"gmv": gmv}).to_string(),
            );
            column.take(Message { key: Some(key.as_bytes()), value: Some(value.as_bytes()) }, 0);
        }
        column
    }

    fn text(breach: Option<message::Message>) -> Option<String> {
        breach.as_ref().map(ToString::to_string)
    }

    #[test]
    fn only_the_newest_window_of_the_wanted_keys_is_judged() {
        let results = [("上海", HOUR, 500.0), ("Oslo", HOUR, 900.0), ("上海", 2 * HOUR, 5.0), ("上海", HOUR, 700.0)];
        let above = column(json!({"above": 100}), &results);
        assert_eq!(
            (above.breach(Some(2 * HOUR), 0), text(above.passing.clone()).as_deref()),
            (None, Some("`gmv` for city=上海 is 500, above 100."))
        );
        assert_eq!(
            column(json!({"below": 10}), &results).breach(None, 0).unwrap().to_string(),
            "`gmv` for city=上海 is 5, below 10."
        );
        assert_eq!(column(json!({"below": 10, "where": {"city": "Oslo"}}), &results).breach(None, 0), None);
    }

    #[test]
    fn a_key_without_a_result_in_a_closed_window_counts_as_zero() {
        let results = [("上海", HOUR, 500.0), ("Oslo", HOUR, 900.0), ("上海", 2 * HOUR, 400.0)];
        let found = |rule, watermark| column(rule, &results).breach(Some(watermark), 0).unwrap_or_default().to_string();
        let missed = |city, how| format!("`gmv` for city={city} is 0, {how} (the last window has no result for it).");
        assert_eq!(found(json!({"below": 10}), 2 * HOUR - 1), "");
        assert_eq!(found(json!({"below": 10}), 2 * HOUR), missed("Oslo", "below 10"));
        assert_eq!(found(json!({"below": 10}), 3 * DAY), "");
        assert_eq!(found(json!({"below": 10, "where": {"city": "Rome"}}), 3 * DAY), missed("Rome", "below 10"));
        let fall = json!({"change": {"by": 0.5}});
        assert_eq!(found(fall.clone(), 2 * HOUR), missed("Oslo", "down 100% from 900.00 just before"));
        assert_eq!(found(fall, 4 * HOUR), "");
        assert_eq!(found(json!({"above": 800}), HOUR), "`gmv` for city=Oslo is 900, above 800.");
        assert_eq!(found(json!({"above": 800, "where": {"city": "Oslo"}}), 2 * HOUR), "");
        assert_eq!(found(json!({"above": 100}), 3 * HOUR), "");
    }

    #[test]
    fn an_appended_row_passes_and_a_total_stands() {
        for (lifetime, later) in [(Lifetime::Event, None), (Lifetime::UntilReplaced, Some("`gmv` is 500, above 100."))]
        {
            let mut column = empty(json!({"above": 100}), lifetime);
            column.take(Message { key: None, value: Some(br#"{"gmv": 500}"#) }, 0);
            assert_eq!(text(column.breach(None, 1000)).as_deref(), Some("`gmv` is 500, above 100."));
            assert_eq!(text(column.breach(None, HOUR)).as_deref(), later);
        }
    }

    #[test]
    fn a_change_is_measured_against_the_window_before_or_the_same_time_yesterday() {
        let mut results: Vec<_> =
            (0..25).map(|hour| ("a", DAY + hour * HOUR, if hour == 1 { 100.0 } else { 40.0 })).collect();
        results.push(("a", 2 * DAY + HOUR, 44.0));
        let found = |change| column(json!({"change": change}), &results).breach(None, 0);
        assert_eq!(
            found(json!({"by": 0.5, "against": "yesterday"})).unwrap().to_string(),
            "`gmv` for city=a is 44, down 56% from 100.00 yesterday."
        );
        assert_eq!(found(json!({"by": 0.5, "against": "yesterday", "direction": "up"})), None);
        assert_eq!(found(json!({"by": 0.5})), None);
        assert_eq!(
            found(json!({"by": 0.05})).unwrap().to_string(),
            "`gmv` for city=a is 44, up 10% from 40.00 just before."
        );
    }
}

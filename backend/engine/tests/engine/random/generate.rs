//! Random topologies, and random disordered input for them.

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

/// Times and durations are counted in ticks, and a tick lasts `unit` milliseconds.
#[derive(Debug, Clone)]
pub struct Spec {
    pub unit: i64,
    pub lag: i64,
    pub steps: Vec<RowStep>,
    pub window: Option<Window>,
    pub after: Vec<ResultStep>,
    pub partitions: Vec<Vec<Event>>,
}

/// With a `dedup`, `a` and `b` never recur in another partition, since it may keep either of two partitions' rows.
#[derive(Debug, Clone)]
pub struct Event {
    pub id: i64,
    pub time: i64,
    pub k: Option<&'static str>,
    pub g: i64,
    pub v: Option<i64>,
    pub a: Option<i64>,
    pub b: Option<i64>,
    pub broken: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RowStep {
    Filter,
    Divide,
    SplitAndJoin,
    Throttle,
    Lookup,
    Dedup { on_a: bool, within: i64 },
    FirstSeen { on_a: bool, daily: bool },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Size {
    Ticks(i64),
    Rows(i64),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lateness {
    Strict,
    For(i64),
    UntilSix,
}

#[derive(Debug, Clone, Copy)]
pub struct Window {
    pub keys: usize,
    pub length: Size,
    pub slide: Size,
    pub stepped: bool,
    pub right: bool,
    pub lateness: Lateness,
    pub early: bool,
    pub forget_after: i64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ResultStep {
    OddCounts,
    Divide,
    Top { n: usize, by_key: bool, ascending: bool },
    Again { length: i64 },
}

impl Window {
    pub fn is_timed(&self) -> bool {
        matches!((self.length, self.slide), (Size::Ticks(_), Size::Ticks(_)))
    }

    pub fn is_changing(&self) -> bool {
        self.is_timed() && (self.early || !matches!(self.lateness, Lateness::Strict | Lateness::For(0)))
    }

    fn random(random: &mut StdRng) -> Self {
        let (slide, stepped) = (random.random_range(1..=5), random.random_bool(0.25));
        let length = if stepped || random.random_bool(0.6) {
            slide * random.random_range(1..=4)
        } else {
            slide + random.random_range(0..=7)
        };
        let (length, slide) = match random.random_range(0..10) {
            0 => (Size::Rows(length), Size::Rows(slide)),
            1 => (Size::Ticks(length), Size::Rows(slide)),
            2 => (Size::Rows(length), Size::Ticks(slide)),
            _ => (Size::Ticks(length), Size::Ticks(slide)),
        };
        let lateness = *[
            Lateness::Strict,
            Lateness::For(0),
            Lateness::For(0),
            Lateness::For(3),
            Lateness::For(20),
            Lateness::UntilSix,
        ]
        .choose(random)
        .unwrap();
        Self {
            keys: random.random_range(0..=2),
            length,
            slide,
            stepped,
            right: random.random_bool(0.3),
            lateness,
            early: random.random_bool(0.3),
            forget_after: random.random_range(2..40),
        }
    }
}

impl Spec {
    pub fn random(random: &mut StdRng) -> Self {
        let mut steps = Vec::new();
        for _ in 0..random.random_range(0..=4) {
            let (on_a, within, daily) = (random.random_bool(0.5), random.random_range(0..12), random.random_bool(0.5));
            let choices = [
                RowStep::Filter,
                RowStep::Divide,
                RowStep::SplitAndJoin,
                RowStep::Throttle,
                RowStep::Lookup,
                RowStep::Dedup { on_a, within },
                RowStep::Dedup { on_a, within },
                RowStep::FirstSeen { on_a, daily },
            ];
            steps.push(*choices.choose(random).unwrap());
        }
        let window = random.random_bool(0.9).then(|| Window::random(random));
        let mut after = Vec::new();
        if let Some(window) = window {
            let top = ResultStep::Top {
                n: random.random_range(1..=3),
                by_key: window.keys == 2 && random.random_bool(0.5),
                ascending: random.random_bool(0.3),
            };
            let again = ResultStep::Again { length: random.random_range(1..20) };
            let choices = [
                (ResultStep::OddCounts, true),
                (ResultStep::Divide, true),
                (top, window.is_timed()),
                (ResultStep::OddCounts, true),
                (again, !window.is_changing()),
            ];
            after.extend(
                choices.into_iter().filter(|(_, possible)| *possible && random.random_bool(0.3)).map(|(step, _)| step),
            );
        }
        let apart = steps.iter().any(|step| matches!(step, RowStep::Dedup { .. }));
        let partitions = (0..random.random_range(1..=3)).map(|partition| events(partition, apart, random)).collect();
        Self {
            unit: *[1, 1000, 3_600_000].choose(random).unwrap(),
            lag: random.random_range(0..6),
            steps,
            window,
            after,
            partitions,
        }
    }

    fn duration(&self, ticks: i64) -> String {
        format!("{}ms", ticks * self.unit)
    }

    pub fn records(&self) -> Vec<Vec<String>> {
        let record = |event: &Event| {
            match event.broken {
            true => format!("{{\"id\":{},\"ts\":", event.id),
            false => json!({"id": event.id, "ts": event.time * self.unit, "k": event.k, "g": event.g, "v": event.v, "a": event.a, "b": event.b}).to_string(),
        }
        };
        self.partitions.iter().map(|events| events.iter().map(record).collect()).collect()
    }

    pub fn document(&self, random: &mut StdRng) -> Value {
        let fields = json!({"id": "int", "ts": {"type": "timestamp", "format": "epoch_ms"}, "k": "string", "g": "int", "v": "int", "a": "int", "b": "string"});
        let mut nodes = vec![
            json!({"id": "in", "type": "source", "stream": "events", "fields": fields, "event_time": "ts", "lag": self.duration(self.lag), "idle_after": "30s"}),
        ];
        let mut add = |mut node: Value| {
            let previous = nodes.last().unwrap()["id"].as_str().unwrap().to_owned();
            node["id"] = json!(format!("n{}", nodes.len()));
            node["input"] = if nodes.last().unwrap()["type"] == "split" {
                json!([format!("{previous}.rest"), format!("{previous}.low")])
            } else {
                json!(previous)
            };
            match random.random_range(0..12) {
                0 | 1 => node["parallelism"] = json!(random.random_range(1..=3)),
                2 => node["grouping"] = json!("global"),
                _ => {}
            }
            nodes.push(node);
            nodes.len() - 1
        };
        let keep = ["id", "k", "g", "v", "a", "b"];
        for step in &self.steps {
            let key = |on_a: bool| if on_a { "a" } else { "b" };
            match *step {
                RowStep::Filter => add(json!({"type": "filter", "where": "v is null or v % 4 <> 1"})),
                RowStep::Divide => add(json!({"type": "map", "set": {"v": "24 / v"}})),
                RowStep::SplitAndJoin => add(json!({"type": "split", "routes": {"low": "v < 3"}})),
                RowStep::Throttle => add(json!({"type": "throttle", "rate": 400})),
                RowStep::Lookup => {
                    add(
                        json!({"type": "lookup", "connection": "store", "table": "t", "key": "g", "fields": {"bonus": "int"}, "cache": {"size": 2}}),
                    );
                    add(json!({"type": "map", "set": {"v": "v + coalesce(bonus, 0)"}, "keep": keep}))
                }
                RowStep::Dedup { on_a, within } => {
                    add(json!({"type": "dedup", "key": key(on_a), "within": self.duration(within)}))
                }
                RowStep::FirstSeen { on_a, daily } => {
                    add(
                        json!({"type": "first_seen", "key": key(on_a), "reset": if daily { "day" } else { "never" }, "date_as": "since"}),
                    );
                    add(
                        json!({"type": "map", "set": {"v": "case when is_new then v + 1 when since < event_date then v + 2 else v end"}, "keep": keep}),
                    )
                }
            };
        }
        add(json!({"type": "map", "keep": keep}));
        let window = self.window.map(|window| add(self.window_node(window)));
        for step in &self.after {
            add(match *step {
                ResultStep::OddCounts => json!({"type": "filter", "where": "n % 2 = 1 or n > 4"}),
                ResultStep::Divide => json!({"type": "map", "set": {"total": "total / (n - 2)"}}),
                ResultStep::Top { n, by_key, ascending } => {
                    json!({"type": "top_n", "by": "total", "n": n, "key": &["k"][..usize::from(by_key)], "order": if ascending { "asc" } else { "desc" }})
                }
                ResultStep::Again { length } => {
                    json!({"type": "window", "length": self.duration(length), "aggregates": {"n": "count(*)", "total": "sum(total)"}})
                }
            });
        }
        let last = nodes.last().unwrap()["id"].clone();
        nodes.push(json!({"id": "out", "type": "output", "input": last, "stream": "results"}));
        nodes.extend(
            window.map(|at| json!({"id": "late", "type": "output", "input": format!("n{at}.late"), "stream": "late"})),
        );
        json!({"name": "random", "nodes": nodes})
    }

    fn window_node(&self, window: Window) -> Value {
        let size = |size: Size| match size {
            Size::Ticks(ticks) => self.duration(ticks),
            Size::Rows(rows) => format!("{rows} rows"),
        };
        let aggregates = json!({"n": "count(*)", "total": "sum(v)", "low": "min(v)", "last": "max(k)", "kinds": "count(distinct v)", "big": "count(distinct a) filter (where v > 2)", "about": "approx_count_distinct(b)"});
        let mut node = json!({"type": "window", "key": &["k", "g"][..window.keys], "length": size(window.length), "aggregates": aggregates});
        node[if window.stepped && window.is_timed() { "step" } else { "slide" }] = json!(size(window.slide));
        if !window.is_timed() {
            node["forget_after"] = json!(self.duration(window.forget_after));
            return node;
        }
        node["closed"] = json!(if window.right { "right" } else { "left" });
        node["emit_every"] = json!(window.early.then_some("10ms"));
        match window.lateness {
            Lateness::Strict => node["late_when"] = json!("behind_watermark"),
            Lateness::For(ticks) => node["allowed_lateness"] = json!(self.duration(ticks)),
            Lateness::UntilSix => node["allowed_lateness"] = json!({"until": "06:00"}),
        }
        node
    }
}

fn events(partition: i64, keys_apart: bool, random: &mut StdRng) -> Vec<Event> {
    let (mut clock, pace) = (random.random_range(-30..30), random.random_range(1..5));
    let event = |number: i64| {
        clock += if random.random_bool(0.03) { 60 } else { random.random_range(0..=pace) };
        let behind = *[0, 0, 0, 0, 1, 2, 3, 5, 9, 25, 70].choose(random).unwrap();
        let mut sometimes =
            |values: std::ops::Range<i64>| random.random_bool(0.92).then(|| random.random_range(values));
        let own = if keys_apart { partition * 100_000 } else { 0 };
        let (v, a, b) = (sometimes(0..7), sometimes(own..own + 6), sometimes(own..own + 9));
        let k = *[Some("x"), Some("x"), Some("y"), Some("杭州"), Some(""), None].choose(random).unwrap();
        Event {
            id: partition * 1000 + number,
            time: clock - behind,
            k,
            g: random.random_range(0..4),
            v,
            a,
            b,
            broken: random.random_bool(0.02),
        }
    };
    (0..[0, 15, 40, 60][(partition as usize + pace as usize) % 4]).map(event).collect()
}

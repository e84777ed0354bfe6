//! Random nested queries. Each gives the columns `k`, `v` and `w`, so that any can stand inside any other.

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

/// The same query for Weir and for Postgres, which differ only in their forms for time.
pub struct Query {
    pub weir: String,
    pub postgres: String,
    /// Whether some of its rows wait for the watermark.
    pub waits: bool,
}

pub fn query(random: &mut StdRng) -> Query {
    let mut generator = Generator { random, timed: Vec::new() };
    let depth = generator.random.random_range(1..=4);
    let text = generator.table(depth);
    let filled = |side: fn(&(String, String)) -> &String| {
        generator
            .timed
            .iter()
            .enumerate()
            .fold(text.clone(), |text, (at, forms)| text.replace(&format!("<{at}>"), side(forms)))
    };
    Query { weir: filled(|forms| &forms.0), postgres: filled(|forms| &forms.1), waits: !generator.timed.is_empty() }
}

struct Generator<'a> {
    random: &'a mut StdRng,
    /// The parts that stand in the text as `<0>`, `<1>` and so on.
    timed: Vec<(String, String)>,
}

impl Generator<'_> {
    fn pick<'t>(&mut self, choices: &[&'t str]) -> &'t str {
        choices.choose(self.random).unwrap()
    }

    fn table(&mut self, depth: usize) -> String {
        if depth == 0 {
            return match self.random.random_bool(0.2) {
                true => self.timed(),
                false => format!("select k, v, id as w from {}", self.pick(&["a", "b", "c", "c", "d"])),
            };
        }
        let (x, small) = (self.table(depth - 1), self.random.random_range(0..depth.min(2)));
        match self.random.random_range(0..14) {
            0 => format!(
                "select {} as k, {} as v, w from ({x}) x where {}",
                self.value("x"),
                self.value("x"),
                self.condition("x")
            ),
            1..=3 => self.join(&x, small),
            4..=5 => self.group(&x),
            6 => self.rank(&x),
            7..=8 => format!("select k, v, {} as w from ({x}) x", self.window_function()),
            9 => {
                let operation =
                    self.pick(&["union all", "union", "except", "intersect", "except all", "intersect all"]);
                format!("({x}) {operation} ({})", self.table(small))
            }
            10..=11 => format!("select k, v, w from ({x}) x where {}", self.subquery_condition(small)),
            12 => format!("select k, v, {} as w from ({x}) x", self.subquery_value(small)),
            _ => match self.random.random_range(0..3) {
                0 => format!("select distinct k, v % 2 as v, 1 as w from ({x}) x"),
                1 => format!("with t as ({x}) select x.k, x.v, y.w from t x join t y on y.k = x.k and y.v > x.v"),
                _ => format!(
                    "select k, v, w from ({x}) x order by {} limit 3 {}",
                    self.total_order(),
                    self.pick(&["", "offset 1"])
                ),
            },
        }
    }

    fn value(&mut self, table: &str) -> String {
        let forms = ["@.k", "@.v", "@.w % 3", "coalesce(@.k, 0)", "@.v + @.k", "case when @.v > 2 then @.k end"];
        self.pick(&forms).replace('@', table)
    }

    fn condition(&mut self, table: &str) -> String {
        let forms = ["@.v > 1", "@.k <> 2", "@.w % 2 = 0", "@.k is null or @.v < 4", "@.v is not null", "true"];
        format!("({})", self.pick(&forms).replace('@', table))
    }

    fn total_order(&mut self) -> &'static str {
        self.pick(&["v desc nulls last, k, w", "v, k desc nulls first, w", "w desc nulls last, v nulls first, k"])
    }

    fn join(&mut self, x: &str, depth: usize) -> String {
        let (y, kind) =
            (self.table(depth), self.pick(&["join", "join", "left join", "left join", "right join", "full join"]));
        let mut on =
            self.pick(&["x.k = y.k", "x.k = y.w", "x.w = y.w", "x.k + 1 = y.v", "x.k = y.k and x.v = y.v"]).to_owned();
        match self.random.random_range(0..8) {
            0 => on += " and x.v < y.v",
            1 => on = format!("{on} and {}", self.condition("x")),
            2 => on = format!("{on} and {}", self.condition("y")),
            // Postgres has no full join without an equality.
            3 if kind != "full join" => on = self.pick(&["x.v > y.v + 2", "x.k is not distinct from y.k"]).to_owned(),
            4 => return format!("select k, x.v, y.w from ({x}) x {kind} ({y}) y using (k)"),
            _ => {}
        }
        let (side, k) = (self.pick(&["x", "y"]), self.pick(&["x.k", "y.k", "coalesce(x.k, y.k)"]));
        format!("select {k} as k, x.v, y.w from ({x}) x {kind} ({y}) y on {on} where {}", self.condition(side))
    }

    fn aggregate(&mut self) -> &'static str {
        self.pick(&[
            "count(*)",
            "count(v)",
            "sum(v)",
            "min(v)",
            "max(w)",
            "count(distinct v)",
            "sum(distinct v)",
            "sum(w) filter (where v > 1)",
            "max(v) filter (where w % 2 = 0)",
            "cast(4 * sum(cast(v as double precision) / 4) as bigint)",
            "length(string_agg(cast(v as varchar), '-' order by v))",
            "case when bool_and(v > 0) then 1 when bool_or(v > 3) then 2 end",
        ])
    }

    fn group(&mut self, x: &str) -> String {
        let (first, second) = (self.aggregate(), self.aggregate());
        let having = self.pick(&["", "", "having count(*) > 1", "having sum(v) < 6"]);
        match self.random.random_range(0..7) {
            0 => format!("select 1 as k, {first} as v, {second} as w from ({x}) x {having}"),
            1 => format!("select k, w % 2 as v, {first} as w from ({x}) x group by k, w % 2 {having}"),
            2 => {
                let sets = self.pick(&["rollup (k, v)", "cube (k, v)", "grouping sets ((k), (v), (k))"]);
                format!("select k, v, grouping(k, v) + 10 * count(*) as w from ({x}) x group by {sets} {having}")
            }
            _ => format!("select k, {first} as v, {second} as w from ({x}) x group by k {having}"),
        }
    }

    fn rank(&mut self, x: &str) -> String {
        let (function, key) =
            (self.pick(&["row_number", "row_number", "rank", "dense_rank"]), self.pick(&["partition by k", ""]));
        let order = if function == "row_number" { self.total_order() } else { self.pick(&["v", "v desc nulls last"]) };
        let (shown, limit) = (self.pick(&["w", "place"]), self.pick(&["= 1", "<= 2", "< 4", "= 2", "between 2 and 3"]));
        format!(
            "select k, v, {shown} as w from (select *, {function}() over ({key} order by {order}) as place from ({x}) x) r where place {limit}"
        )
    }

    fn window_function(&mut self) -> String {
        let (key, order) = (self.pick(&["partition by k", ""]), self.total_order());
        let aggregate = self.pick(&["sum(w)", "count(*)", "min(w)", "max(v)", "count(v) filter (where w > 2)"]);
        let rows = [
            "2 preceding and current row",
            "1 preceding and 1 following",
            "unbounded preceding and 1 preceding",
            "1 following and unbounded following",
        ];
        let ranges = [
            "1 preceding and current row",
            "2 preceding and 1 following",
            "current row and unbounded following",
            "3 preceding and 1 preceding",
        ];
        match self.random.random_range(0..7) {
            6 => format!(
                "cast(floor(97 * {} over ({key} order by v)) as bigint)",
                self.pick(&["percent_rank()", "cume_dist()"])
            ),
            0 => format!(
                "{} over ({key} order by {order})",
                self.pick(&["lag(w)", "lead(w)", "lag(v, 2, -1)", "row_number()", "ntile(3)"])
            ),
            1 => format!(
                "{} over ({key} order by {order} rows between {})",
                self.pick(&["first_value(w)", "last_value(w)"]),
                self.pick(&rows)
            ),
            2 => format!("{aggregate} over ({key} order by {order} rows between {})", self.pick(&rows)),
            3 => format!(
                "{aggregate} over ({key} order by {} range between {})",
                self.pick(&["v", "v desc nulls first", "v nulls first"]),
                self.pick(&ranges)
            ),
            4 => format!("{} over ({key} order by v)", self.pick(&[aggregate, "rank()", "dense_rank()"])),
            _ => format!("{aggregate} over ({key})"),
        }
    }

    fn subquery_condition(&mut self, depth: usize) -> String {
        let (y, not) = (self.table(depth), self.pick(&["", "not"]));
        let correlation = self.pick(&["y.k = x.k", "y.k = x.k and y.v > x.v", "y.w = x.v", "y.v > 3"]);
        let condition = match self.random.random_range(0..7) {
            6 => return format!("(x.k, x.v) in (select k, v from ({y}) y) and (x.k, x.w) not in ((1, 2), (0, null))"),
            0..=1 => format!("{not} exists (select 1 from ({y}) y where {correlation})"),
            2..=3 => format!("x.v {not} in (select v from ({y}) y where {correlation})"),
            4 => {
                format!("x.v {} (select v from ({y}) y where {correlation})", self.pick(&["> all", "< any", "<> all"]))
            }
            _ => format!("x.v >= {}", self.scalar(&y)),
        };
        format!("{condition} {}", self.pick(&["", "", "or x.k = 1"]))
    }

    fn subquery_value(&mut self, depth: usize) -> String {
        let y = self.table(depth);
        match self.random.random_range(0..4) {
            0 => format!("case x.v in (select v from ({y}) y where y.k = x.k) when true then 1 when false then 0 end"),
            1 => format!("(select w from ({y}) y where y.k = x.k order by {} limit 1)", self.total_order()),
            _ => self.scalar(&y),
        }
    }

    fn scalar(&mut self, y: &str) -> String {
        if self.random.random_bool(0.3) {
            let condition = self.pick(&["y.v < x.v", "y.k = x.k and y.w >= x.w", "y.v > x.v or x.k is null"]);
            return format!("(select {} from ({y}) y where {condition})", self.pick(&["count(*)", "max(y.w)"]));
        }
        let (value, filter) =
            (self.pick(&["count(*)", "max(y.v)", "count(y.v) + 1", "sum(y.w)"]), self.pick(&["", "where y.k = x.k"]));
        format!("(select {value} from ({y}) y {filter} {})", self.pick(&["", "", "having count(*) < 2"]))
    }

    /// A query that goes by time. Postgres has the past rows of `d` as `versions`.
    fn timed(&mut self) -> String {
        let (t, seconds) =
            (self.pick(&["a", "b", "c"]), |time: &str| format!("cast(extract(epoch from {time}) as bigint)"));
        let (start, end) = (seconds("window_start"), seconds("window_end"));
        let (length, slide) = *[(10, 10), (12, 4), (6, 6)].choose(self.random).unwrap();
        let (hop, windowed) = (
            format!("table(hop(table {t}, descriptor(ts), interval '{slide}' second, interval '{length}' second))"),
            format!(
                "(select * from {t} join (select to_timestamp(s) as window_start, to_timestamp(s + {length}) as window_end
                 from generate_series(-60, 600, {slide}) s) windows on ts >= window_start and ts < window_end) t"
            ),
        );
        let same = |text: String| (text.clone(), text);
        let over_windows = |query: String| (query.replace('@', &hop), query.replace('@', &windowed));
        let forms = match self.random.random_range(0..8) {
            0 => over_windows(format!("select k, {} as v, {end} as w from @ group by k, window_start, window_end", self.aggregate().replace("(w)", "(id)").replace("(w,", "(id,").replace("(w ", "(id ").replace(" w ", " id "))),
            1 => over_windows(format!(
                "select k, v, {start} as w from (select *, rank() over (partition by window_start, window_end order by v) as place from @) r where place = 1"
            )),
            2 => over_windows(format!(
                "select x.k, x.n as v, y.n as w from (select k, window_end, count(*) as n from @ group by k, window_end) x
                 {} (select v, window_end, count(*) as n from @ group by v, window_end) y on y.v = x.k and y.window_end = x.window_end",
                self.pick(&["join", "left join", "full join"])
            )),
            3..=4 => {
                let bounds = self.pick(&["y.ts between x.ts and x.ts + interval '8' second", "y.ts > x.ts - interval '3' second and y.ts < x.ts + interval '5' second"]);
                same(match self.pick(&["join", "left join", "right join", "full join", "exists", "not exists"]) {
                    test @ ("exists" | "not exists") => format!("select k, v, id as w from a x where {test} (select 1 from {t} y where y.k = x.k and {bounds})"),
                    kind => format!("select x.k, y.v, x.id as w from a x {kind} {t} y on y.k = x.k and {bounds}"),
                })
            }
            5 => {
                let function = self.pick(&[
                    "sum(v) over (partition by k order by ts)",
                    "lag(v) over (partition by k order by ts, id)",
                    "max(v) over (partition by k order by ts range between interval '9' second preceding and current row)",
                    "min(v) over (order by ts, id rows between 2 preceding and 1 preceding)",
                ]);
                same(format!("select k, {function} as v, id as w from {t}"))
            }
            6 => (
                format!("select k, count(*) as v, {end} as w from table(session(table {t} partition by k, descriptor(ts), interval '7' second)) group by k, window_start, window_end"),
                format!(
                    "select k, count(*) as v, {} + 7 as w from (select *, sum(begins) over (partition by k order by ts) as session from
                     (select *, case when ts <= lag(ts) over (partition by k order by ts) + interval '7' second then 0 else 1 end as begins from {t}) t) t
                     group by k, session",
                    seconds("max(ts)")
                ),
            ),
            _ => {
                let (kind, also) = (self.pick(&["join", "left join"]), self.pick(&["", "and y.v > x.v"]));
                (
                    format!("select x.k, y.v, x.id as w from {t} x {kind} d for system_time as of x.ts as y on y.id = x.k {also}"),
                    format!("select x.k, y.v, x.id as w from {t} x {kind} versions y on y.id = x.k and y.ts <= x.ts and x.ts < y.until {also}"),
                )
            }
        };
        self.timed.push(forms);
        format!("<{}>", self.timed.len() - 1)
    }
}

//! Seeded rows whose values are ordinary, or lie where mistakes are made: at halves, at the ends of a type, at the
//! ends of months, and around the changes of Paris's clocks.

use chrono::{DateTime, SecondsFormat};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Map, Value, json};

pub const ZONE: chrono_tz::Tz = chrono_tz::Europe::Paris;

/// Each column's name, and its type in Weir, Postgres and MySQL.
pub const COLUMNS: [(&str, [&str; 3]); 16] = [
    ("id", INT),
    ("a", INT),
    ("b", INT),
    ("n", ["int", "int", "int"]),
    ("x", FLOAT),
    ("y", FLOAT),
    ("p", ["decimal(10,2)"; 3]),
    ("q", ["decimal(8,4)"; 3]),
    ("s", TEXT),
    ("r", TEXT),
    ("digits", TEXT),
    ("j", TEXT),
    ("yes", ["bool"; 3]),
    ("d", ["date"; 3]),
    ("t", TIME),
    ("u", TIME),
];
const INT: [&str; 3] = ["int", "bigint", "bigint"];
const FLOAT: [&str; 3] = ["float", "float8", "double"];
const TEXT: [&str; 3] = ["string", "text", "text"];
const TIME: [&str; 3] = ["timestamp", "timestamptz", "datetime(3)"];

/// Seconds: both changes of 2024, the eves of a leap day and a new year, a 31st, and a day before 1970.
const MOMENTS: [i64; 6] = [1_711_846_800, 1_729_990_800, 1_709_161_200, 1_735_686_000, 1_706_655_600, -86_400_000];

pub fn generate(count: usize) -> Vec<Map<String, Value>> {
    let seed = std::env::var("WEIR_SEED").map_or(1, |seed| seed.parse().unwrap());
    let random = &mut StdRng::seed_from_u64(seed);
    let mut row = |id: usize| {
        let mut cell = |name: &str| match name {
            "id" => json!(id),
            _ if random.random_ratio(1, 12) => Value::Null,
            _ => value(name, random),
        };
        COLUMNS.iter().map(|(name, _)| ((*name).to_owned(), cell(name))).collect()
    };
    (0..count).map(&mut row).collect()
}

fn value(column: &str, random: &mut StdRng) -> Value {
    let digits = random.random_range(0..8);
    let number = random.random_range(-10i64.pow(digits)..=10i64.pow(digits));
    let reach = *[1, 7_200_000, 200_000_000, 40_000_000_000].choose(random).unwrap();
    let millis = MOMENTS.choose(random).unwrap() * 1000 + random.random_range(-reach..reach);
    let time = DateTime::from_timestamp_millis(millis).unwrap().with_timezone(&ZONE);
    let mut text = |most: usize| -> String {
        let signs = ['a', 'a', 'b', 'B', '1', '7', ' ', ',', '.', '%', '_', '-', 'é', '杭', '😀'];
        (0..random.random_range(0..=most)).map(|_| *signs.choose(random).unwrap()).collect()
    };
    match column {
        "s" => json!(text(9)),
        "r" => json!(text(2)),
        "j" => {
            json!(json!({"a": [number, text(3), null], "b": {"c": text(3) + "\"\n"}, text(1) + "!": true}).to_string())
        }
        "a" | "b" if digits == 7 => json!([i64::MAX, i64::MIN, 9_007_199_254_740_993].choose(random)),
        "a" | "b" => json!(number),
        "n" => json!(random.random_range(-4..8)),
        "x" | "y" => json!(number as f64 / [8.0, 1000.0].choose(random).unwrap()),
        "p" => json!(format!("{:.2}", number as f64 / 100.0)),
        "q" => json!(format!("{:.4}", number as f64 / 10_000.0)),
        "digits" => json!((number as f64 / 200.0).to_string()),
        "yes" => json!(number > 0),
        "d" => json!(time.date_naive().to_string()),
        _ => json!(time.to_rfc3339_opts(SecondsFormat::Millis, true)),
    }
}

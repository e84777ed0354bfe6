//! The functions whose meaning on Flink has been checked. The tests compare each on both engines.

use weir_expr::{Form, Tree};
use weir_model::{
    time::HOUR,
    value::{Type, Value},
};

use super::{
    clock,
    expression::{Translated, Translator, unchecked},
    text,
};

/// Those that differ in name at most: Weir's, Flink's, and the number of their arguments.
const ALIKE: [(&str, &str, usize); 12] = [
    ("upper", "UPPER", 1),
    ("lower", "LOWER", 1),
    ("character_length", "CHAR_LENGTH", 1),
    ("btrim", "TRIM", 1),
    ("ltrim", "LTRIM", 1),
    ("rtrim", "RTRIM", 1),
    ("md5", "MD5", 1),
    ("abs", "ABS", 1),
    ("floor", "FLOOR", 1),
    ("ceil", "CEIL", 1),
    ("starts_with", "STARTSWITH", 2),
    ("ends_with", "ENDSWITH", 2),
];

fn text_of(tree: &Tree) -> Option<&str> {
    if let Form::Constant(Value::String(text)) = &tree.form { Some(text) } else { None }
}

fn number_of(tree: &Tree) -> Option<i32> {
    if let Form::Constant(Value::Int(number)) = tree.form { number.try_into().ok() } else { None }
}

impl Translator<'_> {
    pub(super) fn function(&self, name: &str, arguments: &[Tree], kind: Type) -> Translated {
        let all = || arguments.iter().map(|argument| self.sql(argument)).collect::<Result<Vec<_>, _>>();
        let typed = |sql: String| format!("CAST({sql} AS {})", text::kind(kind));
        if let Some((_, theirs, _)) = ALIKE.iter().find(|alike| (alike.0, alike.2) == (name, arguments.len())) {
            let call = format!("{theirs}({})", all()?.join(", "));
            return Ok(if matches!(kind, Type::Decimal { .. }) { typed(call) } else { call });
        }
        Ok(match (name, arguments) {
            ("nullif", [_, _]) => format!("NULLIF({})", all()?.join(", ")),
            ("coalesce", _) => format!("COALESCE({})", all()?.join(", ")),
            // Flink's gives null for one null.
            ("concat", _) if arguments.iter().all(|argument| argument.kind == Some(Type::String)) => {
                format!("CONCAT_WS('', {})", all()?.join(", "))
            }
            ("strpos", [text, part]) => format!("POSITION({} IN {})", self.sql(part)?, self.sql(text)?),
            ("contains", [text, part]) => format!("(POSITION({} IN {}) > 0)", self.sql(part)?, self.sql(text)?),
            ("replace", [_, from, _]) if text_of(from).is_some_and(|from| !from.is_empty()) => {
                format!("REPLACE({})", all()?.join(", "))
            }
            ("substr", [_, bounds @ ..]) if bounds.iter().all(|bound| number_of(bound) >= Some(1)) => {
                format!("SUBSTRING({})", all()?.join(", "))
            }
            ("left", [text, count]) if number_of(count) >= Some(1) => {
                format!("SUBSTRING({}, 1, {})", self.sql(text)?, self.sql(count)?)
            }
            ("round", [number, places @ ..])
                if matches!(number.kind, Some(Type::Decimal { .. }))
                    && places.iter().all(|places| number_of(places) >= Some(0)) =>
            {
                typed(format!("ROUND({})", all()?.join(", ")))
            }
            ("LIKE", [text, pattern]) if let Some(pattern) = text_of(pattern) => {
                format!("REGEXP({}, {})", self.sql(text)?, text::string(&like(pattern)))
            }
            ("to_timestamp_millis", [millis]) if millis.kind == Some(Type::Int) => typed(self.sql(millis)?),
            ("date_part", [part, time]) if let Some(part) = text_of(part) => self.date_part(part, time)?,
            ("date_trunc", [unit, time]) if let (Some(unit), Some(Type::Timestamp)) = (text_of(unit), time.kind) => {
                date_trunc(unit, &self.sql(time)?)?
            }
            _ => return Err(unchecked(format!("`{name}` with these arguments"))),
        })
    }

    fn date_part(&self, part: &str, time: &Tree) -> Translated {
        let reading = match time.kind {
            Some(Type::Timestamp) => clock::local(&self.sql(time)?),
            Some(Type::Date) => format!("CAST({} AS TIMESTAMP(3))", self.sql(time)?),
            _ => return Err(unchecked("a part of this value")),
        };
        // Flink's `EXTRACT` is wrong before 1970.
        let letters = match part.to_lowercase().as_str() {
            "year" => "yyyy",
            "month" => "MM",
            "day" => "dd",
            "hour" => "HH",
            "minute" => "mm",
            "dow" => return Ok(format!("(DAYOFWEEK(CAST(DATE_FORMAT({reading}, 'yyyy-MM-dd') AS DATE)) - 1)")),
            _ => return Err(unchecked(format!("the part `{part}` of a time"))),
        };
        Ok(format!("CAST(DATE_FORMAT({reading}, '{letters}') AS INT)"))
    }
}

fn date_trunc(unit: &str, instant: &str) -> Translated {
    let length = match unit.to_lowercase().as_str() {
        "day" => return Ok(clock::midnight(&clock::date(instant))),
        "hour" => HOUR,
        "minute" => HOUR / 60,
        _ => return Err(unchecked(format!("cutting a time to the {unit}"))),
    };
    let local = clock::millis(&clock::local(instant));
    Ok(format!("({instant} - MOD(MOD({local}, {length}) + {length}, {length}))"))
}

/// A pattern as a regular expression. Flink's own `LIKE` has no default escape, and stops at a line break.
fn like(pattern: &str) -> String {
    let (mut expression, mut signs) = (r"(?s)\A".to_owned(), pattern.chars());
    while let Some(sign) = signs.next() {
        expression += &match sign {
            '%' => ".*".to_owned(),
            '_' => ".".to_owned(),
            '\\' => text::verbatim(&signs.next().unwrap_or(sign).to_string()),
            _ => text::verbatim(&sign.to_string()),
        };
    }
    expression + r"\z"
}

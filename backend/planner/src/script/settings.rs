//! `set`: the few of Flink's settings that mean something here.

use serde_json::json;
use weir_model::{
    message::message,
    problem::Problem,
    time::{DAY, HOUR},
    units::Interval,
};

use super::{
    Script,
    tokens::{Item, at_line, find, sql},
};

impl Script<'_> {
    pub(super) fn set(&mut self, items: &[Item]) -> Result<(), Problem> {
        let (line, Some(equals)) = (items[0].line, find(items, "=")) else { return Ok(()) };
        let text = |items: &[Item]| items.first().and_then(Item::string).map_or_else(|| sql(items), str::to_owned);
        let (key, value) = (text(&items[1..equals]), text(&items[equals + 1..]));
        let interval = || duration(&value, line);
        match key.as_str() {
            "pipeline.name" if self.surroundings.name.is_none() => self.settings["name"] = json!(job_name(&value)),
            "pipeline.name" => {}
            "table.local-time-zone" => self.settings["timezone"] = json!(value),
            "parallelism.default" | "table.exec.resource.default-parallelism"
                if let Ok(tasks) = value.parse::<u32>() =>
            {
                self.settings["parallelism"] = json!(tasks);
            }
            "execution.checkpointing.interval" => self.settings["checkpoint_every"] = json!(interval()?),
            "table.exec.source.idle-timeout" if interval()?.0 > 0 => {
                _ = self.of_sources.insert("idle_after".to_owned(), json!(interval()?))
            }
            // In a batch no row is late.
            "execution.runtime-mode" if value.eq_ignore_ascii_case("batch") => {
                _ = self.of_sources.insert("lag".to_owned(), json!(Interval::MAX))
            }
            "table.exec.state.ttl" => self.note(line, message!("script-state-does-not-expire")),
            // The note names only the key, since the value may be a secret.
            _ => self.note(line, message!("script-setting-meaningless", key)),
        }
        Ok(())
    }
}

/// A topology's name, with `-` for each sign that it cannot have.
pub fn job_name(text: &str) -> String {
    let plain = |sign: char| if sign.is_ascii_alphanumeric() || sign == '_' { sign.to_ascii_lowercase() } else { '-' };
    let name: String = text.chars().take(60).map(plain).collect();
    Some(name.trim_matches(['-', '_'])).filter(|name| !name.is_empty()).unwrap_or("job").to_owned()
}

pub fn duration(text: &str, line: u32) -> Result<Interval, Problem> {
    let unreadable = || at_line(line, message!("script-duration-invalid", text), message!("write-script-duration"));
    let (count, unit) = text.split_at(text.find(|sign: char| !sign.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match unit.trim().to_lowercase().as_str() {
        "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => 1,
        "s" | "sec" | "secs" | "second" | "seconds" => 1000,
        "m" | "min" | "minute" | "minutes" => 60_000,
        "h" | "hour" | "hours" => HOUR,
        "d" | "day" | "days" => DAY,
        _ => return Err(unreadable()),
    };
    count.parse::<i64>().ok().and_then(|count| count.checked_mul(unit)).map(Interval).ok_or_else(unreadable)
}

//! `output`: a table of a key and a value, both JSON text.

use weir_model::{
    message::message,
    problem::Problem,
    time::Millis,
    value::{Column, Type},
};
use weir_plan::{Edge, MessageKey, Output, ROW_ID};

use super::{Step, aggregate::check_key, json, rows::Rows, table::Table, text};

impl Step<'_> {
    pub(super) fn output(&mut self, output: &Output, input: &Rows) -> Result<(), Problem> {
        let Some(edge) = &self.vertex.input else { return Ok(()) };
        let member = |name: &str, column: usize| {
            let value = &input.columns[column];
            json::check(value.kind).map(|()| (Column { name: name.to_owned(), kind: value.kind }, value.sql.clone()))
        };
        let [mut key, start] = input.result_key();
        if let MessageKey::Columns { named, hashed } = &output.key {
            let columns: Vec<usize> = named.iter().map(|(_, column)| *column).collect();
            check_key(&input.columns, &columns)?;
            let all = [&columns[..], hashed.as_deref().unwrap_or_default()].concat();
            let is_safe = match edge.is_weighted() {
                true => edge.key().is_some_and(|key| key.iter().all(|column| all.contains(column))),
                false => edge.is_changing() || input.in_log_order || tells_apart(edge, &columns),
            };
            if !is_safe {
                let message = message!("flink-key-overtakes");
                return Err(Problem::new(message, message!("leave-key-out-or-name-all")).option("key"));
            }
            let id = hashed.iter().map(|columns| {
                Ok((
                    Column { name: ROW_ID.to_owned(), kind: Type::String },
                    format!("MD5({})", text::key(&input.sql(columns))),
                ))
            });
            let members = named.iter().map(|(name, column)| member(name, *column)).chain(id);
            key = json::object(members.collect::<Result<Vec<_>, _>>()?);
        } else if input.changing && edge.has_read_rows() {
            let message = message!("flink-mixed-output");
            return Err(Problem::new(message, message!("give-each-an-output")).option("input"));
        }
        let members = output.value.iter().map(|column| member(&edge.fields[*column].name, *column));
        let value = json::object(members.collect::<Result<Vec<_>, _>>()?);
        let mut query =
            text::select([format!("{key} AS message_key"), format!("{value} AS message_value")], &input.view);
        if output.range.0 != Millis::MIN && input.results.is_some() {
            query += &format!("\nWHERE {start} IS NULL OR {start} >= {}", output.range.0);
        }

        let mut columns = vec!["message_key STRING".to_owned(), "message_value STRING".to_owned()];
        let mut settings = vec![("key.format", "raw"), ("value.format", "raw"), ("value.fields-include", "EXCEPT_KEY")];
        if input.changing {
            columns.push("PRIMARY KEY (message_key) NOT ENFORCED".to_owned());
            // Flink updates a result by a delete and then an insert. With a buffer, only the insert is sent.
            settings.extend([("sink.buffer-flush.max-rows", "1000"), ("sink.buffer-flush.interval", "500ms")]);
        } else {
            settings.push(("key.fields", "message_key"));
        }
        let name = self.name("");
        // The sink's buffer runs in all of the job's tasks, and rows from a single task would reach them round-robin,
        // so one key's changes could be reordered.
        if input.changing && edge.is_weighted() {
            // Grouping by the key sends each key to one task, and lets the two halves of an update come in either
            // order.
            query = format!(
                "SELECT message_key, LAST_VALUE(message_value) AS {name}_value\nFROM ({query})\nGROUP BY message_key"
            );
            self.probe("GroupAggregate", format!("AS {name}_value"));
        } else {
            let has_only_bounds = edge.producers.iter().any(|producer| producer.key.len() == 2);
            settings.extend((input.changing && has_only_bounds).then_some(("sink.parallelism", "1")));
            self.probe("]: Writer", format!("{name}["));
        }
        let table = Table {
            connector: if input.changing { "upsert-kafka" } else { "kafka" }.to_owned(),
            is_sink: true,
            ..self.topic(&name, Some(&output.stream), output.connection.as_deref(), columns, &settings)?
        };
        self.script.add_output(table, &query);
        Ok(())
    }
}

/// Whether no two rows agree in these columns.
fn tells_apart(edge: &Edge, columns: &[usize]) -> bool {
    let fingerprints = edge.fingerprints(columns);
    match &edge.producers[..] {
        [] => edge.key().is_some_and(|key| key.iter().all(|column| columns.contains(column))),
        [only] => !edge.has_read_rows() && only.key.iter().all(|field| fingerprints.contains(&field.fingerprint)),
        several => {
            let is_named = |name: &String| columns.iter().any(|column| edge.fields[*column].name == *name);
            !edge.has_read_rows()
                && several.iter().flat_map(|producer| &producer.key).all(|field| is_named(&field.name))
        }
    }
}

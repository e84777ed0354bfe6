//! What the mapping page shows before anything is saved.

use serde_json::Value;
use weir_connectors::targets::{Row, Shape, TableCell};
use weir_model::{
    mapping::{Mapping, MappingPlan, SampleRow, Table},
    message::{Message, message},
    problem::Problem,
    topology::Sql,
};

use super::{Delivery, rows::quoted};
use crate::{Caller, Error, Result, blocking, catalog::StreamSchema};

const SAMPLE_ROWS: usize = 10;

impl Delivery {
    /// Proposes what the document leaves out, and says what saving the result would do.
    pub async fn plan_mapping(&self, caller: &Caller, document: &Value) -> Result<MappingPlan> {
        let mut plan = MappingPlan::default();
        match self.fill_plan(caller, document, &mut plan).await {
            Err(Error::Invalid(problems)) => plan.problems.extend(problems),
            other => other?,
        }
        Ok(plan)
    }

    /// Creates the table that the mapping would, without saving the mapping.
    pub async fn create_mapping_table(&self, caller: &Caller, document: &Value) -> Result<MappingPlan> {
        let mapping = Mapping { create_table: true, ..self.read_mapping(caller, document).await? };
        let (schema, _) = self.survey_stream(caller, &mapping, false).await?;
        let unknown = || Problem::new(message!("stream-columns-unknown"), message!("save-topology-or-send"));
        let schema = schema.ok_or_else(|| unknown().option("from"))?;
        if self.examine(caller, &mapping, Some(&schema)).await?.passed()?.create_table().await? {
            let table = mapping.to.place();
            self.audit.record(caller, "table.create", Some(&mapping.project), &mapping.to.connection, table).await;
        }
        self.plan_mapping(caller, document).await
    }

    async fn fill_plan(&self, caller: &Caller, document: &Value, plan: &mut MappingPlan) -> Result<()> {
        let mut mapping = self.read_mapping(caller, document).await?;
        let (schema, records) = self.survey_stream(caller, &mapping, true).await?;
        plan.table = self.resolver.mapping_target(caller, &mapping).await?.inspect(&Shape::default()).await?.table;
        if let Some(schema) = &schema {
            (plan.stream_columns, plan.stream_key) = (schema.columns(), schema.key.clone());
            let keyless = mapping.key.is_empty() && mapping.to.key().is_none() && document["key"].is_null();
            propose(&mut mapping, keyless, schema, plan.table.as_ref());
            // Some targets, such as files, refuse any key. The proposed key is then dropped.
            if keyless && self.resolver.mapping_target(caller, &mapping).await.is_err() {
                mapping.key.clear();
            }
        }
        plan.proposed = Some(mapping.clone());
        let examination = self.examine(caller, &mapping, schema.as_ref()).await?;
        plan.problems = examination.problems;
        plan.create_statement = examination.inspection?.create.filter(|_| examination.shape.settled);
        if let Some(mut converter) = examination.converter {
            for converted in blocking(move || converter.convert(&records)).await?.into_iter().take(SAMPLE_ROWS) {
                let shown =
                    converted.row.and_then(|row| as_written(&row, &examination.shape, plan.table.as_ref(), &mapping));
                plan.sample
                    .push(shown.unwrap_or_else(|reason| SampleRow { refusal: Some(reason), ..SampleRow::default() }));
            }
        }
        Ok(())
    }
}

/// Whether two names differ only as `InvoiceNo` and `invoice_no` do.
fn alike(a: &str, b: &str) -> bool {
    let letters = |name: &str| name.to_lowercase().replace(['_', '-', ' '], "");
    letters(a) == letters(b)
}

/// Fills each of the table's columns from the stream's column of a like name, and takes for the key the
/// first unique index that is so filled. Without a table, both are the stream's.
fn propose(mapping: &mut Mapping, keyless: bool, schema: &StreamSchema, table: Option<&Table>) {
    let stream: Vec<String> = schema.columns().into_iter().map(|column| column.name).collect();
    if mapping.columns.is_empty() {
        let targets =
            table.map_or_else(|| stream.clone(), |it| it.columns.iter().map(|column| column.name.clone()).collect());
        for target in targets {
            let source =
                stream.iter().find(|name| **name == target).or_else(|| stream.iter().find(|name| alike(name, &target)));
            mapping.columns.extend(source.map(|name| (target, Sql(quoted(name)))));
        }
    }
    if keyless {
        let filled = |index: &&Vec<String>| index.iter().all(|name| mapping.columns.contains_key(name));
        mapping.key = match table {
            Some(table) => table.unique.iter().find(filled).cloned().unwrap_or_default(),
            None => schema.key.iter().map(|column| column.name.clone()).collect(),
        };
    }
}

fn as_written(row: &Row, shape: &Shape, table: Option<&Table>, mapping: &Mapping) -> Result<SampleRow, Message> {
    let mut sample = SampleRow { delete: row.delete, ..SampleRow::default() };
    for (place, (column, value)) in shape.columns.iter().zip(&row.values).enumerate() {
        let described =
            table.and_then(|it| it.columns.iter().find(|known| known.name.eq_ignore_ascii_case(&column.name)));
        let text = match described.map(|described| TableCell::new(value, described, mapping.zone())).transpose()? {
            Some(TableCell::Text(text)) => Some(text.into_owned()),
            Some(TableCell::Int(number)) => Some(number.to_string()),
            _ => value.text(mapping.zone()),
        };
        if !row.delete || shape.key.contains(&place) {
            sample.cells.insert(column.name.clone(), text);
        }
    }
    Ok(sample)
}

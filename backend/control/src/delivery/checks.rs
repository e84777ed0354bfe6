//! What a mapping is checked for, when it is saved and again whenever it starts: the stream, the
//! topology and the table may all come later, or change.

use weir_connectors::targets::{Inspection, Shape, Target};
use weir_model::{mapping::Mapping, message::message, problem::Problem};
use weir_plan::Plan;
use weir_store::topologies::Rename;

use super::{
    Delivery,
    rows::{Converter, Inferred, collision},
};
use crate::{Caller, Error, Result, blocking, catalog::StreamSchema, logs::FeedBatch};

/// How many records a stream's columns are first inferred from.
const SAMPLE_RECORDS: usize = 500;

/// What checking a mapping against its stream and its store has found.
pub struct Examination {
    pub target: Box<dyn Target>,
    pub shape: Shape,
    /// Absent until the stream's columns are known, or if the mapping's expressions do not fit them.
    pub converter: Option<Converter>,
    /// What the store says about the table, or why it could not be asked.
    pub inspection: Result<Inspection>,
    pub problems: Vec<Problem>,
}

impl Examination {
    /// Creates the table if it is missing and its columns are known, and says whether it did.
    pub async fn create_table(&mut self) -> Result<bool> {
        let inspection = self.inspection.as_ref().map_err(Error::clone)?;
        let Some(statement) = inspection.create.as_ref().filter(|_| self.shape.settled) else { return Ok(false) };
        self.target.create(statement).await?;
        Ok(true)
    }

    pub fn passed(self) -> Result<Self> {
        if self.problems.is_empty() { Ok(self) } else { Err(self.problems.into()) }
    }
}

impl Delivery {
    /// Gives the stream's columns. Also gives its first records if they are `wanted`, or if the columns had to be
    /// inferred from them. A stream that is missing or out of reach has no records.
    pub(super) async fn survey_stream(
        &self,
        caller: &Caller,
        mapping: &Mapping,
        wanted: bool,
    ) -> Result<(Option<StreamSchema>, FeedBatch)> {
        // Checks access first: a caller who may not use the stream must not learn its topology's columns either.
        match &mapping.from.connection {
            Some(name) => drop(self.resolver.mapping_connection(caller, mapping, "from", name).await?),
            None => drop(self.logs.feed(caller, mapping, None).await?),
        }
        let written = self.catalog.written_schema(mapping).await?;
        let sample = async {
            let feed = if wanted || written.is_none() { self.logs.feed(caller, mapping, None).await? } else { None };
            match feed {
                Some(feed) => feed.sample(SAMPLE_RECORDS).await,
                None => Ok(FeedBatch::default()),
            }
        };
        let records = match sample.await {
            Err(Error::Unavailable(_)) => FeedBatch::default(),
            other => other?,
        };
        let mut inferred = Inferred::default();
        inferred.learn(&records.messages);
        Ok((written.or_else(|| inferred.schema(mapping)), records))
    }

    /// Checks a mapping against a stream's columns, without asking its store. Gives the problems, and the converter if
    /// its expressions compile.
    pub(crate) async fn fit(
        &self,
        mapping: &Mapping,
        schema: &StreamSchema,
    ) -> Result<(Vec<Problem>, Option<Converter>)> {
        let (toolkit, mapping, schema) = (self.toolkit.clone(), mapping.clone(), schema.clone());
        blocking(move || match Converter::new(&*toolkit, &mapping, &schema) {
            Ok(mut converter) => (Vec::from_iter(collision(&mut converter, &mapping, &schema)), Some(converter)),
            Err(problems) => (problems, None),
        })
        .await
    }

    /// Why the mappings of an output would wait if this plan were deployed, as far as their stores can be asked.
    pub(crate) async fn mapping_warnings(&self, plan: &Plan, id: &str, renames: &[Rename]) -> Result<Vec<Problem>> {
        let Some(((_, output), schema)) = plan.output(id).zip(StreamSchema::of_output(plan, id)) else {
            return Ok(Vec::new());
        };
        let (schema, mut warnings) = (schema.renamed(output.place(), renames), Vec::new());
        for saved in self.store.mappings().await?.iter().filter(|it| it.mapping.from.place() == output.place()) {
            let problems = self.examine(&Caller::system(), &saved.mapping, Some(&schema)).await.map(|it| it.problems);
            warnings.extend(problems.into_iter().flatten().take(1).map(|Problem { message, remedy, .. }| {
                Problem::new(message!("mapping-will-wait", message, name = saved.name), remedy)
            }));
        }
        Ok(warnings)
    }

    pub(super) async fn examine(
        &self,
        caller: &Caller,
        mapping: &Mapping,
        schema: Option<&StreamSchema>,
    ) -> Result<Examination> {
        let target = self.resolver.mapping_target(caller, mapping).await?;
        let (mut problems, converter) = match schema {
            Some(schema) => self.fit(mapping, schema).await?,
            None => Default::default(),
        };
        let shape = converter.as_ref().map_or_else(|| Converter::outline(mapping, &[]), |it| it.shape.clone());
        let inspection = target.inspect(&shape).await.map_err(Error::from);
        if let Ok(inspection) = &inspection {
            problems.extend(inspection.problems.iter().cloned());
            let is_written = |name: &String| shape.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
            let is_key = |name: &String| schema.is_some_and(|it| it.key.iter().any(|column| column.name == *name));
            let unique = inspection.table.iter().flat_map(|table| &table.unique);
            if let Some(index) = unique.clone().find(|index| index.iter().all(|name| is_written(name) && is_key(name)))
                && mapping.key.is_empty()
                && problems.is_empty()
            {
                let message = message!("index-refuses-replacements");
                problems.push(Problem::new(message, message!("set-key", key = index.join(", "))).option("key"));
            }
            if inspection.create.is_some() && !mapping.create_table {
                let message = message!("table-missing", table = mapping.to.place());
                problems.push(Problem::new(message, message!("create-table")).option("to.table"));
            }
        }
        Ok(Examination { target, shape, converter, inspection, problems })
    }
}

//! What the editor and sink mappings borrow from the engine.

mod materializer;
mod preview;
mod projection;

use std::{collections::HashMap, sync::Arc};

use weir_formats::{Files, Layout};
use weir_model::{
    engine::{
        Answers, Conversion, EachRow, InputFile, Lookups, Preview, Projection, Proposal, Stream, Surroundings, Toolkit,
    },
    fault::Fault,
    message::Worded,
    problem::Problem,
    reconciliation::Side,
    time::Tz,
    topology::{Draft, Source},
    value::{Column, Type},
};

use crate::Embedded;

impl Toolkit for Embedded {
    fn preview(&self, draft: &Draft, samples: &HashMap<String, String>, lookups: Lookups) -> Preview {
        preview::preview(draft, samples, lookups)
    }

    fn propose(&self, sample: &str, zone: Tz, answers: &Answers) -> Result<Proposal, Problem> {
        weir_formats::propose(sample, zone, answers)
    }

    fn convert(&self, script: &str, surroundings: &Surroundings) -> Result<Conversion, Problem> {
        weir_planner::script::convert(script, surroundings)
    }

    fn functions(&self) -> Vec<String> {
        weir_expr::function_names()
    }

    fn projection(
        &self,
        input: &[Column],
        expressions: &[(String, String)],
        zone: Tz,
    ) -> Result<Box<dyn Projection>, Vec<Problem>> {
        Ok(Box::new(projection::Projector::new(input, expressions, zone)?))
    }

    fn files(&self, source: &Source, files: Vec<InputFile>) -> Result<Arc<dyn Stream>, Fault> {
        // Any time zone will do, since the layout is only used to split the files into records.
        let layout = Layout::new(source, Tz::UTC).map_err(|problems| Fault::Permanent(problems[0].message()))?;
        Ok(Arc::new(Files::new(layout, files)?))
    }

    fn read_table(
        &self,
        file: &InputFile,
        columns: &[String],
        side: &Side,
        each: &mut EachRow<'_>,
    ) -> Result<(), Fault> {
        weir_formats::read_table(file, columns, side, each)
    }

    fn column_types(&self, file: &InputFile, columns: &[String]) -> Result<Vec<Type>, Fault> {
        weir_formats::column_types(file, columns)
    }
}

//! One JSON object a record.

mod tree;
mod walk;

use std::ops::Range;

use weir_model::{
    problem::Problem,
    problem::nearest,
    topology::Source,
    value::{Column, Type},
};

use self::{
    tree::{Step, Tree},
    walk::{Stop, Walk},
};
use crate::{Fields, Format, Parsed, Parser, decoder::Row};

struct Json {
    /// Each field's name, its path, and whether it keeps JSON as it came.
    fields: Vec<(String, Vec<Step>, bool)>,
}

pub fn open(_: &Source, fields: &mut Fields) -> Result<Box<dyn Format>, Problem> {
    let fields = fields.iter().map(|(name, field)| {
        let path = match &field.path {
            Some(path) => Step::parse(path).map_err(|problem| problem.option(format!("fields.{name}")))?,
            None => vec![Step::Key(name.clone())],
        };
        Ok((name.clone(), path, field.kind == Type::Json))
    });
    Ok(Box::new(Json { fields: fields.collect::<Result<_, Problem>>()? }))
}

pub fn flat(columns: &[Column]) -> Box<dyn Format> {
    let field =
        |column: &Column| (column.name.clone(), vec![Step::Key(column.name.clone())], column.kind == Type::Json);
    Box::new(Json { fields: columns.iter().map(field).collect() })
}

impl Format for Json {
    fn parser(&self, wanted: &[bool], _: Option<&[u8]>) -> Result<Box<dyn Parser>, String> {
        let mut tree = Tree::default();
        for (field, (name, path, verbatim)) in self.fields.iter().enumerate().filter(|(field, _)| wanted[*field]) {
            tree.insert(path, field, name, *verbatim);
        }
        Ok(Box::new(JsonParser(tree)))
    }

    fn check_first(&self, record: &[u8]) -> Result<(), String> {
        match record.trim_ascii() {
            b"[" | [b'[', .., b',' | b'{'] => Err(NOT_LINES.to_owned()),
            b"{" => Err("an object is spread over several lines, but the format `json` takes one on each line; `jq -c .` converts it".to_owned()),
            _ => Ok(()),
        }
    }
}

const NOT_LINES: &str =
    "this is a JSON array, but the format `json` takes one object on each line; `jq -c '.[]'` converts it";

struct JsonParser(Tree);

impl Parser for JsonParser {
    fn parse(&mut self, bytes: &[u8], span: Range<usize>, row: &mut Row) -> Result<Parsed, String> {
        let record = &bytes[span.clone()];
        let start = walk::skip_space(bytes, span.start);
        let walked = match bytes[start] {
            b'{' => Walk { bytes, row }.object(&mut self.0, start),
            _ => Err(Stop::Malformed),
        };
        match walked {
            Ok(end) if bytes.get(end..span.end).is_some_and(|rest| rest.trim_ascii().is_empty()) => Ok(Parsed::Row),
            Err(Stop::Unfit(cause)) => Err(syntax_fault(record).unwrap_or(cause)),
            _ => Err(syntax_fault(record).unwrap_or_else(|| "the record is not a JSON object".to_owned())),
        }
    }

    fn warnings(&self) -> Vec<String> {
        let warning = |(field, key, seen): (&str, &str, Vec<&str>)| match nearest(key, seen) {
            Some(near) => format!("no record has had the field `{field}` so far; the nearest key seen is `{near}`"),
            None => format!("no record has had the field `{field}` so far"),
        };
        self.0.never_found().into_iter().map(warning).collect()
    }
}

/// The walk only notices that something is wrong. This says what.
#[cold]
fn syntax_fault(record: &[u8]) -> Option<String> {
    let mut json = jiter::Jiter::new(record);
    match json.next_skip().and_then(|()| json.finish()) {
        Err(_) if record.contains(&0) => {
            Some("the record has zero bytes; for UTF-16 set the source's `encoding`".to_owned())
        }
        Err(fault) => Some(format!("not valid JSON: {fault}")),
        Ok(()) => record.trim_ascii_start().starts_with(b"[").then(|| NOT_LINES.to_owned()),
    }
}

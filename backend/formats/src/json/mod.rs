//! The format `json`: one object a record.

mod extent;
mod lead;
mod tree;
mod walk;

use weir_model::{
    path::{Step, steps_to},
    problem::{Problem, nearest},
    topology::{Changes, Source},
    value::Type,
};

pub use self::extent::{begins_array, extent, first_object};
use self::{
    tree::Tree,
    walk::{Text, Walk},
};
use crate::{
    Beginning, Fields, Format, Parser, excerpt,
    framing::Framing,
    places::{Parsed, Places},
};

struct Json {
    /// Each field's name, its path, and whether it keeps JSON as it came.
    fields: Vec<(String, Vec<Step>, bool)>,
    message_framing: Option<Framing>,
}

pub fn open(source: &Source, fields: &mut Fields) -> Result<Box<dyn Format>, Problem> {
    // These two write a JSON column as a string that holds it.
    let quotes_json = matches!(source.changes, Some(Changes::Debezium | Changes::Canal));
    let fields = fields.iter().map(|(name, field)| {
        let path = steps_to(name, field.path.as_deref()).map_err(|problem| problem.option(format!("fields.{name}")))?;
        if let [Step::Index(_), ..] = path[..] {
            let problem = Problem::new("a record is an object, so a path begins with a key", "leave the index out");
            return Err(problem.option(format!("fields.{name}")));
        }
        Ok((name.clone(), path, field.kind == Type::Json && !quotes_json))
    });
    Ok(Box::new(Json { fields: fields.collect::<Result<_, Problem>>()?, message_framing: Some(Framing::Objects) }))
}

/// For records that are each one object. A field is its name, its path, and whether it keeps JSON as it came.
pub fn at_paths(fields: Vec<(String, Vec<Step>, bool)>) -> Box<dyn Format> {
    Box::new(Json { fields, message_framing: None })
}

impl Format for Json {
    fn parser(&self, wanted: &[usize], _: Option<&[u8]>) -> Result<Box<dyn Parser>, String> {
        let mut tree = Tree::default();
        for (field, (name, path, verbatim)) in wanted.iter().map(|field| &self.fields[*field]).enumerate() {
            tree.insert(path, field, name, *verbatim);
        }
        Ok(Box::new(JsonParser(tree)))
    }

    fn begin(&self, top: &[u8]) -> Result<Beginning, String> {
        Ok(Beginning::bare(if extent::is_laid_out(top) { Framing::Objects } else { Framing::Lines }))
    }

    fn message_framing(&self) -> Option<Framing> {
        self.message_framing
    }
}

struct JsonParser(Tree);

impl Parser for JsonParser {
    fn parse(&mut self, places: &mut Places<'_>) {
        let (bytes, text) = (places.bytes(), &Text::new(places.bytes()));
        places.find(|span, row| match (Walk { text, row, end: span.end }).record(&mut self.0, span.start) {
            true => Ok(Parsed::Row),
            false => Err(syntax_fault(&bytes[span])),
        });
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
pub fn syntax_fault(record: &[u8]) -> String {
    let mut json = jiter::Jiter::new(record).with_allow_inf_nan();
    match json.next_skip().and_then(|()| json.finish()) {
        Err(_) if matches!(record, [0, 0, _, _, _, b'{', ..]) => {
            "the record begins with a schema registry's five bytes; have the producer write plain JSON".to_owned()
        }
        Err(_) if record.contains(&0) => "the record has zero bytes; for UTF-16 set `encoding`".to_owned(),
        Err(fault) => format!("not valid JSON: {fault}"),
        Ok(()) if begins_array(record) => "this is an array, in a file that has one object on each line".to_owned(),
        Ok(()) => "the record is not a JSON object".to_owned(),
    }
}

/// Why a value that is read is no JSON.
#[cold]
pub fn complaint(value: &[u8]) -> String {
    let why = match jiter::Jiter::new(value).next_skip() {
        _ if str::from_utf8(value).is_err() => "is not UTF-8; set `encoding`, such as gbk".to_owned(),
        Ok(()) => "holds JSON that is broken or cut off".to_owned(),
        Err(_) if memchr::memmem::find(value, br"\x").is_some() => {
            r"has the escape \x, which JSON lacks; give nginx's `log_format` the option `escape=json`".to_owned()
        }
        Err(fault) => format!("is not valid JSON: {fault}"),
    };
    format!("{} {why}", excerpt(value))
}

//! The format `json`: one object a record.

mod extent;
mod prefix;
mod tree;
mod walk;

use weir_model::{
    message::{Message, message},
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
    // Debezium and Canal write a JSON column as a string that holds the JSON.
    let quotes_json = matches!(source.changes, Some(Changes::Debezium | Changes::Canal));
    let fields = fields.iter().map(|(name, field)| {
        let path = steps_to(name, field.path.as_deref()).map_err(|problem| problem.option(format!("fields.{name}")))?;
        if let [Step::Index(_), ..] = path[..] {
            let problem = Problem::new(message!("path-begins-with-index"), message!("leave-index-out"));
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
    fn parser(&self, wanted: &[usize], _: Option<&[u8]>) -> Result<Box<dyn Parser>, Message> {
        let mut tree = Tree::default();
        for (field, (name, path, verbatim)) in wanted.iter().map(|field| &self.fields[*field]).enumerate() {
            tree.insert(path, field, name, *verbatim);
        }
        Ok(Box::new(JsonParser(tree)))
    }

    fn begin(&self, top: &[u8]) -> Result<Beginning, Message> {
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

    fn warnings(&self) -> Vec<Message> {
        let warning = |(field, key, seen): (&str, &str, Vec<&str>)| match nearest(key, seen) {
            Some(near) => message!("field-never-seen-but-near", field, near),
            None => message!("field-never-seen", field),
        };
        self.0.never_found().into_iter().map(warning).collect()
    }
}

/// Parses a record that the walk has refused once more, to say what is wrong with it.
#[cold]
pub fn syntax_fault(record: &[u8]) -> Message {
    let mut json = jiter::Jiter::new(record).with_allow_inf_nan();
    match json.next_skip().and_then(|()| json.finish()) {
        Err(_) if matches!(record, [0, 0, _, _, _, b'{', ..]) => {
            message!("record-has-registry-prefix")
        }
        Err(_) if record.contains(&0) => message!("record-has-zero-bytes"),
        Err(fault) => message!("json-invalid", fault),
        Ok(()) if begins_array(record) => message!("array-among-objects"),
        Ok(()) => message!("record-not-object"),
    }
}

/// Why a value that is read is no JSON.
#[cold]
pub fn complaint(value: &[u8]) -> Message {
    let why = match jiter::Jiter::new(value).next_skip() {
        _ if str::from_utf8(value).is_err() => message!("is-not-utf8"),
        Ok(()) => message!("holds-broken-json"),
        Err(_) if memchr::memmem::find(value, br"\x").is_some() => {
            message!("has-nginx-escape")
        }
        Err(fault) => message!("is-invalid-json", fault),
    };
    message!("value-complaint", value = excerpt(value), complaint = why)
}

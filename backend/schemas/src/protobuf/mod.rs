//! A `.proto` file, and one of its messages.

mod decode;
mod encode;
mod imports;
mod layout;
mod wire;

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use weir_model::{
    message::{Message, message},
    value::{Column, Type},
};

use self::{imports::Imports, layout::Layout};
use crate::{MAX_DEPTH, MAX_FIELDS_TYPED, Reference, or_json};

const FILE_NAME: &str = "the schema";

/// A compiled `.proto` file, with the message type that values have.
pub struct Schema {
    message: MessageDescriptor,
    layouts: Vec<Layout>,
    /// The layout of `message`, and those of the types at the top of the file.
    root: usize,
    outermost: Vec<usize>,
}

/// A message that stands for a single value.
#[derive(Clone, Copy)]
enum WellKnown {
    Timestamp,
    Date,
    Decimal,
    /// `Int64Value` and its kin, whose one field is the value.
    Wrapper,
}

impl WellKnown {
    /// Recognizes a well-known type by its name and its fields, since a file may define its own under that name.
    fn of(message: &MessageDescriptor) -> Option<Self> {
        let has = |kinds: &[Kind]| {
            let is_plain = |(number, kind): (u32, &Kind)| {
                message.get_field(number).is_some_and(|it| it.kind() == *kind && !it.is_list())
            };
            (1..).zip(kinds).all(is_plain)
        };
        match message.full_name() {
            "google.protobuf.Timestamp" if has(&[Kind::Int64, Kind::Int32]) => Some(Self::Timestamp),
            "google.type.Date" if has(&[Kind::Int32, Kind::Int32, Kind::Int32]) => Some(Self::Date),
            "confluent.type.Decimal" if has(&[Kind::Bytes, Kind::Uint32, Kind::Int32]) => Some(Self::Decimal),
            _ => {
                let is_scalar = |field: FieldDescriptor| field.kind().as_message().is_none() && !field.is_list();
                let is_wrapper = message.parent_file().name() == "google/protobuf/wrappers.proto";
                (is_wrapper && message.get_field(1).is_some_and(is_scalar)).then_some(Self::Wrapper)
            }
        }
    }
}

impl Schema {
    pub fn parse(text: &str, references: &[Reference], message: Option<&str>) -> Result<Self, Message> {
        let others = references.iter().map(|it| (it.name.clone(), it.text.clone()));
        let files = [(FILE_NAME.to_owned(), text.to_owned())].into_iter().chain(others).collect();
        let mut compiler = protox::Compiler::with_file_resolver(Imports(files));
        // The error's `Debug` form has the line and the column.
        compiler.open_file(FILE_NAME).map_err(|error| Message::verbatim(format_args!("{error:?}")))?;
        let pool = compiler.descriptor_pool();
        let file = pool.get_file_by_name(FILE_NAME).ok_or(message!("schema-empty"))?;
        let message = match message {
            None => file.messages().next().ok_or(message!("schema-without-messages"))?,
            Some(name) => {
                let in_package = || pool.get_message_by_name(&format!("{}.{name}", file.package_name()));
                let found = pool.get_message_by_name(name).or_else(in_package).filter(|it| it.parent_file() == file);
                found.ok_or_else(|| message!("schema-without-message", name))?
            }
        };
        let (layouts, places) = layout::compile(&pool);
        let outermost = file.messages().map(|message| places[message.full_name()]).collect();
        Ok(Self { root: places[message.full_name()], message, layouts, outermost })
    }

    pub fn columns(&self) -> Vec<Column> {
        columns_of(&self.message, &mut Vec::new(), &mut { MAX_FIELDS_TYPED })
    }
}

fn columns_of(message: &MessageDescriptor, within: &mut Vec<MessageDescriptor>, budget: &mut usize) -> Vec<Column> {
    within.push(message.clone());
    let column = |field: FieldDescriptor| {
        let kind = match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                or_json(Type::map(type_of(entry.map_entry_value_field().kind(), within, budget)))
            }
            kind if field.is_list() => or_json(Type::array(type_of(kind, within, budget))),
            kind => type_of(kind, within, budget),
        };
        Column { name: field.name().to_owned(), kind }
    };
    let columns = message.fields().map(column).collect();
    within.pop();
    columns
}

/// The type of a column for `kind`. `within` lists the messages around it: one that holds itself becomes `json`.
fn type_of(kind: Kind, within: &mut Vec<MessageDescriptor>, budget: &mut usize) -> Type {
    *budget = budget.saturating_sub(1);
    match kind {
        Kind::Bool => Type::Bool,
        Kind::Double | Kind::Float => Type::Float,
        Kind::Uint64 | Kind::Fixed64 => Type::Decimal { precision: 20, scale: 0 },
        Kind::String | Kind::Bytes | Kind::Enum(_) => Type::String,
        Kind::Message(message) => match WellKnown::of(&message) {
            Some(WellKnown::Timestamp) => Type::Timestamp,
            Some(WellKnown::Date) => Type::Date,
            // Each value has a scale of its own.
            Some(WellKnown::Decimal) => Type::String,
            Some(WellKnown::Wrapper) => {
                message.get_field(1).map_or(Type::Json, |field| type_of(field.kind(), within, budget))
            }
            None if *budget == 0 || within.len() > MAX_DEPTH / 4 || within.contains(&message) => Type::Json,
            None => or_json(Type::row(columns_of(&message, within, budget))),
        },
        _ => Type::Int,
    }
}

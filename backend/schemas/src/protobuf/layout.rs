//! Message types as plain tables. The descriptors say the same, but take too long to ask for each value.

use std::collections::HashMap;

use prost_reflect::{DescriptorPool, FieldDescriptor, Kind, MessageDescriptor, prost::encoding::WireType};
use weir_columns::json::KeyPrefix;

use super::WellKnown;

/// One message type.
pub struct Layout {
    /// In the order of their numbers.
    pub fields: Vec<Field>,
    pub known: Option<WellKnown>,
    /// The layouts of the types that are declared inside it.
    pub inner: Vec<usize>,
    pub has_oneofs: bool,
}

/// One field of a message type.
pub struct Field {
    pub name: String,
    pub number: u32,
    pub prefix: KeyPrefix,
    pub kind: Kind,
    pub wire_type: WireType,
    pub label: Label,
    /// If `kind` is a message: its layout.
    pub layout: usize,
    /// The name of its `oneof`.
    pub oneof: Option<String>,
}

/// How many values a field has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Label {
    /// One. A default is left out of the message.
    Implicit,
    Optional,
    Required,
    Repeated {
        is_packed: bool,
    },
    /// Entries, each a message of a key and a value.
    Map,
}

/// The layouts of all message types, and the place of each full name among them.
pub fn compile(pool: &DescriptorPool) -> (Vec<Layout>, HashMap<String, usize>) {
    let places: HashMap<String, usize> = pool.all_messages().map(|it| it.full_name().to_owned()).zip(0..).collect();
    let field = |(position, field): (usize, FieldDescriptor)| Field {
        name: field.name().to_owned(),
        number: field.number(),
        prefix: KeyPrefix::new(field.name(), position),
        kind: field.kind(),
        wire_type: if field.is_group() { WireType::StartGroup } else { field.kind().wire_type() },
        label: label(&field),
        layout: field.kind().as_message().map_or(0, |message| places[message.full_name()]),
        oneof: field.containing_oneof().filter(|it| it.fields().len() > 1).map(|it| it.name().to_owned()),
    };
    let layout = |message: MessageDescriptor| {
        let fields: Vec<Field> = message.fields().enumerate().map(field).collect();
        Layout {
            has_oneofs: fields.iter().any(|field| field.oneof.is_some()),
            fields,
            known: WellKnown::of(&message),
            inner: message.child_messages().map(|inner| places[inner.full_name()]).collect(),
        }
    };
    (pool.all_messages().map(layout).collect(), places)
}

fn label(field: &FieldDescriptor) -> Label {
    match field {
        _ if field.is_map() => Label::Map,
        _ if field.is_list() => Label::Repeated { is_packed: field.is_packed() },
        _ if field.is_required() => Label::Required,
        _ if field.supports_presence() => Label::Optional,
        _ => Label::Implicit,
    }
}

impl Layout {
    /// Where the field with this number is. Writers mostly keep the order of numbers, so `guess` is tried first.
    #[inline(always)]
    pub fn place_of(&self, number: u32, guess: usize) -> Option<usize> {
        match self.fields.get(guess) {
            Some(field) if field.number == number => Some(guess),
            _ => self.fields.binary_search_by_key(&number, |field| field.number).ok(),
        }
    }
}

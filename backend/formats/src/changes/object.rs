//! An envelope's JSON, taken apart one level at a time. The rows inside are left to the parser of `json`.

use std::borrow::Cow;

use crate::json::extent;

/// Objects with more members are read all the same, without prediction.
const MAX_PREDICTED: usize = 100;

/// The members that mean something in an envelope of any format.
#[derive(Clone, Copy)]
pub enum Name {
    Schema,
    Payload,
    Op,
    Before,
    After,
    Source,
    Db,
    Table,
    TsMs,
    TsUs,
    TsNs,
    TableChanges,
    Ddl,
    EventCount,
    Type,
    Data,
    Old,
    IsDdl,
    Database,
    Es,
    Ts,
}

/// In the order of [`Name`].
const NAMES: [&str; Name::Ts as usize + 1] = [
    "schema",
    "payload",
    "op",
    "before",
    "after",
    "source",
    "db",
    "table",
    "ts_ms",
    "ts_us",
    "ts_ns",
    "tableChanges",
    "ddl",
    "event_count",
    "type",
    "data",
    "old",
    "isDdl",
    "database",
    "es",
    "ts",
];

impl Name {
    pub fn text(self) -> &'static str {
        NAMES[self as usize]
    }
}

/// The members of an object that have a [`Name`], each as raw JSON.
pub struct Object<'a> {
    json: &'a [u8],
    /// Where each lies in `json`. One that is absent ends at 0.
    spans: [(u32, u32); NAMES.len()],
    /// How many members it has of any name.
    pub count: usize,
}

/// Reads the objects that stand at one place in a feed's records. They mostly have the same members in the same order,
/// so the text before each value is predicted from the last object.
#[derive(Default)]
pub struct ObjectReader {
    /// For each member of the last object: the text before its value, and its place in `NAMES`.
    prefixes: Vec<(Vec<u8>, Option<usize>)>,
}

impl ObjectReader {
    #[inline]
    pub fn read<'a>(&mut self, json: &'a [u8]) -> Option<Object<'a>> {
        self.read_knowing(json, |_| None)
    }

    /// `known` may give the length of a `schema` at the start of some text, which saves looking for its end.
    #[inline]
    pub fn read_knowing<'a>(&mut self, json: &'a [u8], known: impl Fn(&[u8]) -> Option<usize>) -> Option<Object<'a>> {
        let json = json.trim_ascii();
        let (mut object, mut rest) = (Object { json, spans: Default::default(), count: 0 }, json.strip_prefix(b"{")?);
        loop {
            let name;
            (name, rest) = match self.prefixes.get(object.count) {
                Some((prefix, name)) if let Some(rest) = rest.strip_prefix(&prefix[..]) => (*name, rest),
                _ if rest.trim_ascii_start() == b"}" => return Some(object),
                _ => self.learn(object.count, rest)?,
            };
            rest = rest.trim_ascii_start();
            let known = (name == Some(Name::Schema as usize)).then(|| known(rest)).flatten();
            let (start, length) = (json.len() - rest.len(), known.or_else(|| extent(rest).ok())?);
            name.into_iter().for_each(|name| object.spans[name] = (start as u32, (start + length) as u32));
            (rest, object.count) = (&rest[length..], object.count + 1);
        }
    }

    /// Reads a comma, key and colon that were not predicted. Gives the key's place in `NAMES`, and the text after them.
    #[inline(never)]
    fn learn<'a>(&mut self, position: usize, text: &'a [u8]) -> Option<(Option<usize>, &'a [u8])> {
        let key = if position == 0 { text } else { text.trim_ascii_start().strip_prefix(b",")? }.trim_ascii_start();
        let (key, rest) = key.split_at(extent(key).ok()?);
        let (key, rest) = (key.strip_prefix(b"\"")?.strip_suffix(b"\"")?, rest.trim_ascii_start().strip_prefix(b":")?);
        let name = NAMES.iter().position(|name| name.as_bytes() == key);
        self.prefixes.resize_with(self.prefixes.len().max(position + 1).min(MAX_PREDICTED), Default::default);
        if let Some(prefix) = self.prefixes.get_mut(position) {
            *prefix = (text[..text.len() - rest.len()].to_vec(), name);
        }
        Some((name, rest))
    }
}

impl<'a> Object<'a> {
    #[inline]
    pub fn has(&self, name: Name) -> bool {
        self.spans[name as usize].1 > 0
    }

    /// A member, unless it is null.
    #[inline]
    pub fn get(&self, name: Name) -> Option<&'a [u8]> {
        let (start, end) = self.spans[name as usize];
        Some(&self.json[start as usize..end as usize]).filter(|value| end > 0 && *value != b"null")
    }

    #[inline]
    pub fn text(&self, name: Name) -> Option<Cow<'a, str>> {
        match self.get(name)? {
            [b'"', text @ .., b'"'] if !text.contains(&b'\\') => str::from_utf8(text).ok().map(Cow::Borrowed),
            json => serde_json::from_slice(json).ok().map(Cow::Owned),
        }
    }

    #[inline]
    pub fn int(&self, name: Name) -> Option<i64> {
        str::from_utf8(self.get(name)?).ok()?.parse().ok()
    }
}

/// An array's elements.
pub fn elements(json: &[u8]) -> Option<Vec<&[u8]>> {
    let (mut rest, mut elements) = (json.trim_ascii().strip_prefix(b"[")?.trim_ascii_start(), Vec::new());
    while rest != b"]" {
        if !elements.is_empty() {
            rest = rest.strip_prefix(b",")?.trim_ascii_start();
        }
        let (element, after) = rest.split_at(extent(rest).ok()?);
        elements.push(element);
        rest = after.trim_ascii_start();
    }
    Some(elements)
}

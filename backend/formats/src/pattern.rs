//! The format `regex`: one line a record, whose named groups are the fields.

use std::ops::Range;

use regex::bytes::{CaptureLocations, Regex};
use weir_model::{problem::Problem, topology::Source};

use crate::{Fields, Format, Parsed, Parser, Raw, decoder::Row, locator};

#[derive(Clone)]
struct Pattern {
    regex: Regex,
    /// Each field with its group.
    groups: Vec<(usize, usize)>,
    found: CaptureLocations,
}

pub fn open(source: &Source, fields: &mut Fields) -> Result<Box<dyn Format>, Problem> {
    let refusal = |message: String| {
        Problem::new(message, r"write a regular expression such as '^(?P<level>\w+) (?P<text>.*)'").option("pattern")
    };
    let pattern = source.pattern.as_deref().ok_or_else(|| refusal("the format `regex` needs a pattern".to_owned()))?;
    let regex = Regex::new(pattern)
        .map_err(|cause| refusal(cause.to_string().lines().last().unwrap_or_default().to_owned()))?;
    let groups = fields.iter().enumerate().map(|(index, field)| {
        let group = regex.capture_names().position(|name| name == Some(locator(field)));
        let unknown =
            || Problem::unknown("group in the pattern called", locator(field), regex.capture_names().flatten());
        Ok((index, group.ok_or_else(|| unknown().option(format!("fields.{}", field.0)))?))
    });
    Ok(Box::new(Pattern { groups: groups.collect::<Result<_, Problem>>()?, found: regex.capture_locations(), regex }))
}

impl Format for Pattern {
    fn parser(&self, wanted: &[bool], _: Option<&[u8]>) -> Result<Box<dyn Parser>, String> {
        let mut parser = self.clone();
        parser.groups.retain(|(field, _)| wanted[*field]);
        Ok(Box::new(parser))
    }
}

impl Parser for Pattern {
    fn parse(&mut self, bytes: &[u8], span: Range<usize>, row: &mut Row) -> Result<Parsed, String> {
        let line = &bytes[span];
        self.regex.captures_read(&mut self.found, line).ok_or("the line does not match the pattern")?;
        for &(field, group) in &self.groups {
            row.set(field, self.found.get(group).map_or(Raw::Null, |(start, end)| Raw::Text(&line[start..end])))?;
        }
        Ok(Parsed::Row)
    }
}

//! The table of functions and operators.
//!
//! An entry is all there is to a function: its signature, which declares its types; its line in the manual, with
//! an example that a test runs; and its kernel. One that only stands for other calls has a rule and no kernel.

mod arithmetic;
mod arrays;
mod calendar;
mod casts;
mod comparison;
mod conditions;
mod encoding;
mod json;
mod like;
mod math;
mod nested;
mod printf;
mod regex;
mod signature;
mod substrings;
mod text;
mod time_parts;
mod time_text;
mod web;

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use weir_model::{
    message::{Message, message},
    problem::Problem,
    time::Tz,
    value::Type,
};

use self::signature::Signature;
pub use self::{
    calendar::Unit,
    casts::{check_cast, read as read_as_result},
    encoding::is_hash,
    nested::sized,
};
use crate::{
    Tree,
    eval::{Kernel, Out, Outcome, Row, Setup, by_row},
    shortened,
};

/// The functions of one section of the manual.
pub struct Family {
    pub title: &'static str,
    pub functions: Vec<Scalar>,
}

pub static FAMILIES: LazyLock<Vec<Family>> = LazyLock::new(|| {
    let family = |title, parts: &[fn() -> Vec<Scalar>]| Family {
        title,
        functions: parts.iter().flat_map(|part| part()).collect(),
    };
    vec![
        family("Conditions", &[comparison::all, conditions::all]),
        family("Conversions", &[casts::all]),
        family("Numbers", &[arithmetic::all, math::all]),
        family("Text", &[text::all, substrings::all, printf::all]),
        family("Patterns", &[like::all, regex::all]),
        family("Times", &[time_text::all, time_parts::all, calendar::all]),
        family("Arrays, maps and rows", &[nested::all, arrays::all]),
        family("JSON", &[json::all]),
        family("URLs, addresses and user agents", &[web::all]),
        family("Hashes and encodings", &[encoding::all]),
    ]
});

static BY_NAME: LazyLock<HashMap<&str, &Scalar>> = LazyLock::new(|| {
    let all = FAMILIES.iter().flat_map(|family| &family.functions);
    all.flat_map(|scalar| scalar.names().map(move |name| (name, scalar))).collect()
});

/// Names that other systems have, with what to write instead.
const ELSEWHERE: &[(&str, Message)] = &[
    ("date_bin", message!("use-date-trunc")),
    ("to_local_time", message!("times-already-in-zone")),
    ("make_time to_time", message!("use-time-function")),
    ("isnan nanvl", message!("no-value-is-nan")),
    ("iszero", message!("write-equals-zero")),
    ("regexp_match", message!("use-regexp-extract")),
    ("format", message!("use-round-or-printf")),
    ("yearweek", message!("write-year-week-number")),
    ("months_between", message!("use-timestampdiff-month")),
];
const CLOCKS: &str = "now today curdate curtime sysdate localtime localtimestamp utc_timestamp utc_date";
const RANDOM: &str = "random rand rand_integer uuid";

/// Gives a call its type, or rewrites it. Its operands have been converted as the signature says.
type Rule = Box<dyn Fn(Vec<Tree>, Tz) -> Result<Tree, Problem> + Send + Sync>;
type Prepare = Arc<dyn Fn(&[Tree], Type, &mut Setup) -> Result<Kernel, Problem> + Send + Sync>;

/// A function or an operator.
pub struct Scalar {
    /// Such as `lpad(s: string, width: int, fill?: string) -> string`.
    pub signature: &'static str,
    pub aliases: &'static [&'static str],
    /// How an operator is written, since it is not called by its name.
    pub syntax: Option<&'static str>,
    pub about: &'static str,
    /// An expression, and its value in Asia/Shanghai.
    pub example: (&'static str, &'static str),
    /// What MySQL does differently.
    pub mysql: Option<&'static str>,
    parsed: Signature,
    rule: Option<Rule>,
    prepare: Option<Prepare>,
}

fn function(signature: &'static str, about: &'static str) -> Scalar {
    let (parsed, example) = (Signature::parse(signature), ("", ""));
    Scalar { signature, aliases: &[], syntax: None, about, example, mysql: None, parsed, rule: None, prepare: None }
}

fn operator(syntax: &'static str, signature: &'static str, about: &'static str) -> Scalar {
    Scalar { syntax: Some(syntax), ..function(signature, about) }
}

impl Scalar {
    fn alias(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    fn example(self, sql: &'static str, value: &'static str) -> Self {
        Self { example: (sql, value), ..self }
    }

    fn mysql(self, difference: &'static str) -> Self {
        Self { mysql: Some(difference), ..self }
    }

    fn rule(self, rule: impl Fn(Vec<Tree>, Tz) -> Result<Tree, Problem> + Send + Sync + 'static) -> Self {
        Self { rule: Some(Box::new(rule)), ..self }
    }

    /// A kernel that is made for the call's operands and type.
    fn kernel(
        self,
        make: impl Fn(&[Tree], Type, &mut Setup) -> Result<Kernel, Problem> + Send + Sync + 'static,
    ) -> Self {
        Self { prepare: Some(Arc::new(make)), ..self }
    }

    /// A kernel that is the same for every call.
    fn fixed(self, kernel: Kernel) -> Self {
        Self { prepare: Some(Arc::new(move |_, _, _| Ok(kernel.clone()))), ..self }
    }

    /// A kernel for one row without nulls.
    fn rows(self, compute: fn(&Row<'_>, &mut Out) -> Outcome) -> Self {
        self.fixed(by_row(compute))
    }

    /// The name that it has in a tree.
    pub fn name(&self) -> &'static str {
        self.parsed.name
    }

    fn names(&self) -> impl Iterator<Item = &'static str> {
        [self.name()].into_iter().chain(self.aliases.iter().copied())
    }

    /// Checks and converts the operands, and gives the typed call. `called` is the name or alias that the user wrote.
    pub(crate) fn bind(&self, called: &str, operands: Vec<Tree>, zone: Tz) -> Result<Tree, Problem> {
        let usage = self.syntax.map_or_else(|| self.signature.replacen(self.name(), called, 1), str::to_owned);
        let operands = self.parsed.convert(called, &usage, operands, zone)?;
        match &self.rule {
            Some(rule) => rule(operands, zone),
            None => {
                let kind = self.parsed.result.unwrap_or_else(|| operands[0].kind);
                Ok(Tree::typed_call(self.name(), operands, kind))
            }
        }
    }

    pub(crate) fn prepare(&self, operands: &[Tree], kind: Type, setup: &mut Setup) -> Result<Kernel, Problem> {
        let prepare = self.prepare.as_ref().ok_or_else(|| unknown(self.name()))?;
        prepare(operands, kind, setup)
    }
}

/// The names that can be called, in order.
pub fn function_names() -> Vec<String> {
    let mut names: Vec<String> = callable().map(str::to_owned).collect();
    names.sort();
    names
}

fn callable() -> impl Iterator<Item = &'static str> {
    BY_NAME.iter().filter(|(_, scalar)| scalar.syntax.is_none()).map(|(name, _)| *name)
}

/// A function or an operator.
pub fn find(name: &str) -> Result<&'static Scalar, Problem> {
    BY_NAME.get(name).copied().ok_or_else(|| unknown(name))
}

/// A function that SQL calls by its name.
pub fn find_named(name: &str) -> Result<&'static Scalar, Problem> {
    find(name).and_then(|scalar| if scalar.syntax.is_none() { Ok(scalar) } else { Err(unknown(name)) })
}

fn unknown(name: &str) -> Problem {
    let name = &shortened(name, 80);
    let is_among = |names: &str| names.split(' ').any(|known| known == name);
    if weir_plan::AGGREGATES.contains(&name.as_str()) {
        return Problem::new(message!("function-is-aggregate", name), message!("move-to-aggregates"));
    }
    if is_among(RANDOM) {
        return Problem::new(message!("function-not-repeatable", name), message!("hash-a-column"));
    }
    if is_among(CLOCKS) || name.starts_with("current_") {
        return unrepeatable(name);
    }
    // Suggest a name only for a one-character typo. A name that is merely similar is probably another function.
    let slips = |known: &str| strsim::osa_distance(name, known);
    let near = callable().map(|known| (slips(known), known)).filter(|(slips, _)| *slips <= name.len() / 4).min();
    let remedy = match (ELSEWHERE.iter().find(|(names, _)| is_among(names)), near) {
        (Some((_, remedy)), _) => remedy.clone(),
        (None, Some((1, near))) => message!("did-you-mean", near),
        _ => message!("see-function-list"),
    };
    Problem::new(message!("function-unknown", name), remedy)
}

fn unrepeatable(what: &str) -> Problem {
    Problem::new(message!("function-not-repeatable", name = what), message!("use-event-time"))
}

/// The text of an operand that the signature declares as a `word`.
fn word(operands: &[Tree], at: usize) -> &str {
    operands.get(at).and_then(Tree::as_text).unwrap_or_default()
}

/// The operands of a rule whose signature has so many.
fn exactly<const N: usize>(operands: Vec<Tree>) -> [Tree; N] {
    operands.try_into().expect("the signature has checked their number")
}

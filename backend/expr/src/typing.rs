//! Builds typed trees: which types go together, and which conversions are made without being asked for.

use weir_columns::{Cell, Cells};
use weir_model::{
    message::{Message, message},
    problem::Problem,
    time::{Tz, parse_date},
    value::{Column, Type},
};

use crate::{
    Constant, Form, Tree, decimal,
    eval::{Batch, Node, Setup},
    functions,
};

/// A constant is computed at validation only if that writes no more than this beyond its operands.
const MAX_FOLDED_BYTES: usize = 1 << 10;

/// A call of a function, by any of its names, or of an operator.
pub fn call(name: &str, operands: Vec<Tree>, zone: Tz) -> Result<Tree, Problem> {
    let tree = functions::find(name)?.bind(name, operands, zone)?;
    // A call that fails is left to fail its rows, since a guard may keep all rows from it.
    Ok(fold(&tree, zone).and_then(Result::ok).unwrap_or(tree))
}

/// Casts a tree to the type `to`. A constant that cannot be converted, such as a misspelt date, is refused at once.
pub fn cast(tree: Tree, to: Type, zone: Tz) -> Result<Tree, Problem> {
    convert("cast", tree, to, zone)
}

/// `name` is `cast` or `try_cast`.
pub fn convert(name: &str, mut tree: Tree, to: Type, zone: Tz) -> Result<Tree, Problem> {
    if tree.kind == to {
        return Ok(tree);
    }
    if tree.is_null() {
        return Ok(Tree::null(to));
    }
    // A `row(...)` call is cast member by member, by position and not by name.
    if let (Type::Row(members), Form::Call(function, values)) = (to, &mut tree.form)
        && (function.as_str(), values.len()) == ("row", members.len())
    {
        let values = values.drain(..).zip(members).map(|(value, member)| convert(name, value, member.kind, zone));
        return Ok(Tree::typed_call("row", values.collect::<Result<_, _>>()?, to));
    }
    functions::check_cast(tree.kind, to)?;
    let tree = Tree::typed_call(name, vec![tree], to);
    fold(&tree, zone)
        .unwrap_or(Ok(tree))
        .map_err(|cause| Problem::new(cause, message!("write-value-of-type", kind = to)))
}

/// The value of a call whose operands are all constants, or why it has none.
fn fold(tree: &Tree, zone: Tz) -> Option<Result<Tree, Message>> {
    let (_, operands) = tree.as_call().filter(|(_, operands)| operands.iter().all(Tree::is_constant))?;
    // These calls are not folded: `encode` must see that its operand is a hash, and a cast must see a row's members.
    if functions::is_hash(tree) || matches!(tree.as_call(), Some(("row", _))) {
        return None;
    }
    let room = MAX_FOLDED_BYTES + operands.iter().filter_map(Tree::as_text).map(str::len).sum::<usize>();
    let node = Node::new(tree, &mut Setup { zone, pattern_weight: 0 }).ok()?;
    let (values, mut failures) = Batch::for_constant(zone, room).evaluate(&node);
    if let Some(cause) = failures.remove(&0) {
        return Some(Err(cause));
    }
    let value = match (Cells::new(&values).get(0), tree.kind) {
        (Cell::Null, _) => Constant::Null,
        (Cell::Text(text), _) => Constant::Text(String::from_utf8_lossy(text).into_owned()),
        (Cell::Float(value), _) => Constant::Float(value.to_bits()),
        (Cell::Int(value), Type::Bool) => Constant::Bool(value != 0),
        (Cell::Int(value), Type::Int | Type::Date | Type::Timestamp) => Constant::Int(value),
        (number, kind) => Constant::Decimal(decimal::write(number.as_number()?, kind)),
    };
    Some(Ok(Tree::constant(value, tree.kind)))
}

pub fn is_text(kind: Type) -> bool {
    matches!(kind, Type::String | Type::Json)
}

pub fn is_time(kind: Type) -> bool {
    matches!(kind, Type::Date | Type::Timestamp)
}

/// The type that holds the values of both.
pub fn common_type(a: Type, b: Type) -> Option<Type> {
    Some(match (a, b) {
        _ if a == b => a,
        (Type::Float, other) | (other, Type::Float) if other.is_number() => Type::Float,
        _ if a.is_number() && b.is_number() => {
            decimal::kind(decimal::whole_digits(a).max(decimal::whole_digits(b)), a.scale().max(b.scale()))
        }
        _ if is_time(a) && is_time(b) => Type::Timestamp,
        _ if is_text(a) && is_text(b) => Type::String,
        (Type::Array(a), Type::Array(b)) => Type::array(common_type(*a, *b)?).ok()?,
        (Type::Map(a), Type::Map(b)) => Type::map(common_type(*a, *b)?).ok()?,
        (Type::Row(a), Type::Row(b)) if a.iter().map(|it| &it.name).eq(b.iter().map(|it| &it.name)) => {
            let member = |(a, b): (&Column, &Column)| Some(Column { kind: common_type(a.kind, b.kind)?, ..a.clone() });
            Type::row(a.iter().zip(b).map(member).collect::<Option<_>>()?).ok()?
        }
        _ => return None,
    })
}

/// What becomes of text that meets values of another type.
#[derive(Clone, Copy, PartialEq)]
pub enum Mix {
    /// It is read as that type, with room for any fraction or time of day.
    Compared,
    /// It is read as that type, unless it is a constant that is no number.
    Converted,
    /// Numbers become text.
    Written,
}

/// Converts all to one type.
pub fn unify(mut trees: Vec<Tree>, mix: Mix, zone: Tz) -> Result<Vec<Tree>, Problem> {
    let mut others = trees.iter().map(|tree| tree.kind).filter(|kind| !is_text(*kind));
    let first = others.next();
    let Some(mut kind) = others.try_fold(first, |a, b| a.map(|a| both(a, b)).transpose())? else {
        let is_json = trees.iter().any(|tree| tree.kind == Type::Json)
            && trees.iter().all(|tree| tree.kind == Type::Json || tree.is_bare_null());
        return cast_all(trees, if is_json { Type::Json } else { Type::String }, zone);
    };
    let mut texts: Vec<&mut Tree> =
        trees.iter_mut().filter(|tree| is_text(tree.kind) && !tree.is_bare_null()).collect();
    let number_in = |tree: &Tree| decimal::literal(tree.as_text()?.trim());
    let has_words = texts.iter().any(|text| text.is_constant() && number_in(text).is_none());
    let is_written = !texts.is_empty() && (mix == Mix::Written || mix == Mix::Converted && has_words);
    if is_written && !is_time(kind) && !kind.is_nested() {
        return cast_all(trees, Type::String, zone);
    }
    for text in &mut texts {
        if kind.is_number()
            && let Some(number) = number_in(text)
        {
            kind = both(kind, number.kind)?;
            **text = number;
        } else if mix == Mix::Compared {
            kind = compared_with_text(kind, text, zone);
        }
    }
    cast_all(trees, kind, zone)
}

fn compared_with_text(kind: Type, text: &Tree, zone: Tz) -> Type {
    match kind {
        Type::Int | Type::Decimal { .. } if !text.is_constant() => {
            let room = (Type::MAX_PRECISION - decimal::whole_digits(kind)).min(decimal::QUOTIENT_SCALE);
            Type::Decimal { precision: Type::MAX_PRECISION, scale: room.max(kind.scale()) }
        }
        Type::Date if text.as_text().and_then(|text| parse_date(zone, text)).is_none() => Type::Timestamp,
        _ => kind,
    }
}

fn both(a: Type, b: Type) -> Result<Type, Problem> {
    common_type(a, b).ok_or_else(|| {
        let remedy = match (a, b) {
            _ if is_time(a) || is_time(b) => {
                message!("write-date-constant")
            }
            (Type::Bool, _) | (_, Type::Bool) => message!("write-bool-or-cast"),
            _ => message!("cast-one-of-them"),
        };
        Problem::new(message!("types-do-not-match", left = a, right = b), remedy)
    })
}

pub fn cast_all(trees: Vec<Tree>, to: Type, zone: Tz) -> Result<Vec<Tree>, Problem> {
    trees.into_iter().map(|tree| cast(tree, to, zone)).collect()
}

//! Values on their way into JavaScript and back. A number that would be rounded on the way is an error.

use rquickjs::{Array, BigInt, Coerced, Ctx, IntoJs, Object, Value, function::Constructor, object::Property};
use weir_columns::{Cell, nested::parts};
use weir_formats::{Converter, Raw};
use weir_model::{
    message::{Message, message},
    problem::Problem,
    time::{DAY, TimeReader, Tz, rfc3339},
    topology::Function,
    value::Type,
};

use super::sandbox::Stop;
use crate::{decimal, eval::Out, functions::read_as_result, quoted};

/// The greatest integer that a JavaScript number tells from its neighbours.
const MAX_SAFE: i128 = (1 << 53) - 1;

/// Converts the arguments and results of one function.
#[derive(Clone)]
pub struct Bridge {
    has_bigints: bool,
    times: TimeReader,
    nested: Converter,
}

impl Bridge {
    pub fn new(function: &Function, zone: Tz) -> Result<Self, Problem> {
        let nested = Converter::new(&function.returns.into(), zone)?;
        Ok(Self { has_bigints: function.bigint, times: TimeReader::of_text(zone), nested })
    }

    pub fn argument<'js>(&self, context: &Ctx<'js>, cell: Cell<'_>, kind: Type) -> Result<Value<'js>, Stop> {
        let number = cell.as_number().unwrap_or_default();
        Ok(match (cell, kind) {
            (Cell::Null, _) => Value::new_null(context.clone()),
            (Cell::Float(value), _) => value.into_js(context)?,
            (Cell::Text(text), Type::String) => String::from_utf8_lossy(text).as_ref().into_js(context)?,
            (Cell::Text(json), _) => self.structure(context, json, kind)?,
            (_, Type::Bool) => (number != 0).into_js(context)?,
            (_, Type::Date) => rfc3339(Tz::UTC, number as i64 * DAY)[..10].into_js(context)?,
            (_, Type::Timestamp) => {
                context.globals().get::<_, Constructor<'js>>("Date")?.construct((number as f64,))?
            }
            (Cell::Int(value), Type::Int) if self.has_bigints => BigInt::from_i64(context.clone(), value)?.into_value(),
            (_, Type::Int) if number.abs() > MAX_SAFE => {
                return Err(Stop::Refused(message!("javascript-number-too-large", number)));
            }
            _ => {
                let (scale, digits) = (kind.scale(), || decimal::write(number, kind));
                let float = decimal::to_float(number, scale);
                // Refuse a decimal that a float cannot hold exactly, unless it is a quotient, which is rounded anyway.
                if !kind.is_quotient() && decimal::from_float(float, scale) != Some(number) {
                    return Err(Stop::Refused(message!("javascript-too-many-digits", digits = digits())));
                }
                float.into_js(context)?
            }
        })
    }

    /// JSON, an array, a map or a row.
    fn structure<'js>(&self, context: &Ctx<'js>, json: &[u8], kind: Type) -> Result<Value<'js>, Stop> {
        let int = || str::from_utf8(json).ok()?.parse().ok();
        match json.first() {
            Some(b'[') => {
                let array = Array::new(context.clone())?;
                for (at, part) in parts(kind, json).enumerate() {
                    array.set(at, self.argument(context, part.cell(), kind.part(at).unwrap_or(kind))?)?;
                }
                Ok(array.into_value())
            }
            Some(b'{') => {
                let object = Object::new(context.clone())?;
                for (at, part) in parts(kind, json).enumerate() {
                    let value = self.argument(context, part.cell(), kind.part(at).unwrap_or(kind))?;
                    // An assignment would fail for a key such as `constructor`, which the frozen prototype has.
                    let property = Property::from(value).writable().enumerable().configurable();
                    object.prop(String::from_utf8_lossy(part.key()).as_ref(), property)?;
                }
                Ok(object.into_value())
            }
            _ if let Some(int) = int() => self.argument(context, Cell::number(int), Type::Int),
            _ => Ok(context.json_parse(json)?),
        }
    }

    pub fn put<'js>(&mut self, context: &Ctx<'js>, value: Value<'js>, out: &mut Out) -> Result<(), Stop> {
        if value.is_null() || value.is_undefined() {
            return Ok(());
        }
        let number = value.as_number();
        let mismatch = |what: Message| Stop::Refused(message!("javascript-result-type", what, kind = out.kind));
        let text = match (out.kind, number) {
            (_, Some(number)) if !number.is_finite() => return Err(mismatch(message!("javascript-not-finite"))),
            (Type::Float, Some(number)) => return Ok(out.put(number)?),
            (Type::Int | Type::Timestamp, Some(number)) if number.fract() == 0.0 => {
                if number.abs() > MAX_SAFE as f64 {
                    return Err(Stop::Refused(message!("javascript-result-rounded", number)));
                }
                return Ok(out.put(number as i64)?);
            }
            (kind, _) if kind == Type::Json || kind.is_nested() => {
                let json = to_json(context, value)?.ok_or_else(|| mismatch(message!("javascript-function")))?;
                return Ok(out.put(self.nested.value(Raw::Json(json.as_bytes()))?)?);
            }
            _ if value.is_object()
                && !value.as_object().is_some_and(|object| object.contains_key("toISOString").unwrap_or(false)) =>
            {
                return Err(mismatch(message!("javascript-object")));
            }
            _ => value.get::<Coerced<String>>()?.0,
        };
        match out.kind {
            Type::String => Ok(out.put(text)?),
            _ if text.trim().is_empty() => Err(mismatch(Message::verbatim(quoted(&text)))),
            _ => Ok(read_as_result(&text, &mut self.times, out).map_err(|cause| message!("javascript-result", cause))?),
        }
    }
}

/// `JSON.stringify` refuses a BigInt. It is written as text, which a part of the type `int` reads exactly.
fn to_json<'js>(context: &Ctx<'js>, value: Value<'js>) -> Result<Option<String>, Stop> {
    let replacer = |_: Value<'js>, part: Value<'js>| match part.is_big_int() {
        true => part.get::<Coerced<rquickjs::String<'js>>>().map(|digits| digits.0.into_value()),
        false => Ok(part),
    };
    let json = context.json_stringify_replacer(value, rquickjs::Function::new(context.clone(), replacer)?)?;
    Ok(json.map(|json| json.to_string()).transpose()?)
}

//! SQL's names for types. A cast to `int`, `float` or `timestamp` means what a field of that type does.

use sqlparser::ast::{DataType, ExactNumberInfo};
use weir_model::{problem::Problem, value::Type};

use crate::quoted;

pub fn type_of(name: &DataType) -> Result<Type, Problem> {
    use DataType::*;
    let unknown = || {
        Problem::new(
            format!("there is no type {}", quoted(&name.to_string().to_lowercase())),
            "use string, int, float, decimal(p,s) with up to 38 digits, bool, date, timestamp or json",
        )
    };
    Ok(match name {
        Char(_) | Character(_) | CharacterVarying(_) | CharVarying(_) | Varchar(_) | Nvarchar(_) | Text | String(_) => {
            Type::String
        }
        TinyInt(_) | SmallInt(_) | MediumInt(_) | Int(_) | Integer(_) | BigInt(_) | Int2(_) | Int4(_) | Int8(_)
        | Int64 | Signed | SignedInteger => Type::Int,
        TinyIntUnsigned(_) | SmallIntUnsigned(_) | IntUnsigned(_) | IntegerUnsigned(_) | BigIntUnsigned(_)
        | Unsigned | UnsignedInteger => Type::Int,
        Float(_) | Float4 | Float8 | Float64 | Real | Double(_) | DoublePrecision => Type::Float,
        Decimal(digits) | Numeric(digits) | Dec(digits) => {
            let (precision, scale) = match *digits {
                ExactNumberInfo::None => (38, 10),
                ExactNumberInfo::Precision(precision) => (precision, 0),
                ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
            };
            format!("decimal({precision},{scale})").parse().map_err(|_| unknown())?
        }
        Bool | Boolean => Type::Bool,
        Date => Type::Date,
        Timestamp(..) | Datetime(_) => Type::Timestamp,
        Custom(name, _) if name.to_string().eq_ignore_ascii_case("timestamp_ltz") => Type::Timestamp,
        JSON | JSONB => Type::Json,
        _ => return Err(unknown()),
    })
}

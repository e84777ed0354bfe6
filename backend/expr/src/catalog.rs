//! The functions and types that SQL may name.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use arrow::{
    array::{AsArray, Int64Array},
    datatypes::{DataType, Field, FieldRef, Int64Type},
};
use datafusion_common::{Result, TableReference, config::ConfigOptions, exec_err, plan_err};
use datafusion_expr::{
    AggregateUDF, ColumnarValue, HigherOrderUDF, ScalarUDF, TableSource, Volatility, WindowUDF, create_udf,
    planner::{ContextProvider, ExprPlanner, TypePlanner},
};
use datafusion_functions::{
    core::planner::CoreFunctionPlanner, datetime::planner::DatetimeFunctionPlanner,
    unicode::planner::UnicodeFunctionPlanner,
};
use datafusion_sql::sqlparser::ast::DataType as SqlType;
use weir_columns::data_type;
use weir_model::{records::partition_of, time::Tz, value::Type};

/// By name and alias. Left out are those that would let the same log give another result, such as
/// `now` and `random`; those that speak of Arrow; `date_bin`, which ignores the zone;
/// and `repeat`, which can ask for any amount of memory.
static FUNCTIONS: LazyLock<BTreeMap<String, Arc<ScalarUDF>>> = LazyLock::new(|| {
    let shard = create_udf(
        "shard",
        vec![DataType::Utf8, DataType::Int64],
        DataType::Int64,
        Volatility::Immutable,
        Arc::new(shard),
    );
    let mut functions = datafusion_functions::all_default_functions();
    functions.push(Arc::new(shard));
    functions.retain(|function| {
        let foreign = ["arrow_", "union_", "struct", "get_field", "version", "repeat", "date_bin"]
            .iter()
            .any(|part| function.name().contains(part));
        function.signature().volatility == Volatility::Immutable && !foreign
    });
    let names = |function: &Arc<ScalarUDF>| [function.aliases(), &[function.name().to_owned()]].concat();
    functions.iter().flat_map(|function| names(function).into_iter().map(|name| (name, function.clone()))).collect()
});

pub fn function_names() -> Vec<String> {
    FUNCTIONS.keys().cloned().collect()
}

fn shard(arguments: &[ColumnarValue]) -> Result<ColumnarValue> {
    let arrays = ColumnarValue::values_to_arrays(arguments)?;
    let shards =
        arrays[0].as_string::<i32>().iter().zip(arrays[1].as_primitive::<Int64Type>()).map(|pair| match pair {
            (Some(text), Some(count @ 1..=0x7fff_ffff)) => Ok(Some(partition_of(text.as_bytes(), count as u32).into())),
            (_, Some(count)) if !(1..=0x7fff_ffff).contains(&count) => exec_err!("there cannot be {count} shards"),
            _ => Ok(None),
        });
    Ok(ColumnarValue::Array(Arc::new(shards.collect::<Result<Int64Array>>()?)))
}

pub struct Catalog {
    pub options: Arc<ConfigOptions>,
    planners: Vec<Arc<dyn ExprPlanner>>,
    zone: Tz,
}

impl Catalog {
    pub fn new(zone: Tz) -> Self {
        let mut options = ConfigOptions::default();
        options.execution.time_zone = zone.name().parse().ok();
        options.sql_parser.enable_ident_normalization = false;
        options.sql_parser.parse_float_as_decimal = true;
        options.sql_parser.map_string_types_to_utf8view = false;
        let planners: Vec<Arc<dyn ExprPlanner>> = vec![
            Arc::new(CoreFunctionPlanner::default()),
            Arc::new(DatetimeFunctionPlanner),
            Arc::new(UnicodeFunctionPlanner),
        ];
        Self { options: Arc::new(options), planners, zone }
    }
}

impl ContextProvider for Catalog {
    fn get_table_source(&self, _: TableReference) -> Result<Arc<dyn TableSource>> {
        plan_err!("an expression cannot read a table")
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(Types(self.zone)))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let function = FUNCTIONS.get(&name.to_lowercase())?;
        Some(function.inner().with_updated_config(&self.options).map_or_else(|| function.clone(), Arc::new))
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, _: &str) -> Option<Arc<AggregateUDF>> {
        None
    }

    fn get_window_meta(&self, _: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &self.options
    }

    fn udf_names(&self) -> Vec<String> {
        function_names()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Makes a cast to `int`, `float` or `timestamp` mean what a field of that type does.
#[derive(Debug)]
struct Types(Tz);

impl TypePlanner for Types {
    fn plan_type_field(&self, sql_type: &SqlType) -> Result<Option<FieldRef>> {
        let kind = match sql_type {
            SqlType::Int(_) | SqlType::Integer(_) | SqlType::Signed => Type::Int,
            SqlType::Float(_) | SqlType::Real => Type::Float,
            SqlType::Timestamp(..) | SqlType::Datetime(_) => Type::Timestamp,
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type(kind, self.0), true))))
    }
}

//! Window functions: calls with `over`.

use sqlparser::ast::{
    self, Expr, NamedWindowDefinition, NamedWindowExpr, NullTreatment, WindowFrameBound, WindowFrameUnits, WindowSpec,
    WindowType,
};
use weir_expr::Expression;
use weir_model::{
    message::message,
    number::scaled,
    problem::Problem,
    time::DAY,
    value::{Column, Type},
};
use weir_plan::{Call, Frame, Function, Numbering, SortKey, Tree, WindowFunction};

use super::{
    Binder,
    aggregates::{Arguments, is_aggregate, name_of},
    expressions::Level,
    located, refusal,
};
use crate::relation::{Id, Over, Relation};

const NAMES: [&str; 10] = [
    "row_number",
    "rank",
    "dense_rank",
    "ntile",
    "percent_rank",
    "cume_dist",
    "lag",
    "lead",
    "first_value",
    "last_value",
];

/// How far a frame or `lag` may reach. Sums of such distances stay far from overflow.
const MAX_DISTANCE: i64 = 1 << 50;

impl Binder<'_> {
    /// Computes these calls. Those with one window share an operator.
    pub(super) fn window_functions(
        &mut self,
        calls: &[ast::Function],
        named: &[NamedWindowDefinition],
        level: &mut Level,
    ) -> Result<(), Problem> {
        let (mut overs, mut computed) = (Vec::<Over>::new(), Vec::new());
        for call in calls {
            let window = window_of(call, named).map_err(located(call))?;
            let key: Vec<Id> =
                window.partition_by.iter().map(|expr| self.column(expr, level)).collect::<Result<_, _>>()?;
            let order: Vec<SortKey<Id>> =
                window.order_by.iter().map(|key| self.sort_key(key, level)).collect::<Result<_, _>>()?;
            let mut add = |id: Id, function: WindowFunction<Id>, order: &[SortKey<Id>]| {
                let is_numbering = matches!(function, WindowFunction::Place(_));
                match overs
                    .iter_mut()
                    .find(|over| !is_place(over) && !is_numbering && over.key == key && over.order == order)
                {
                    Some(over) => over.functions.push((id, function)),
                    None => {
                        overs.push(Over { key: key.clone(), order: order.to_vec(), functions: vec![(id, function)] })
                    }
                }
            };
            let tree = match name_of(call).as_str() {
                "ntile" | "percent_rank" | "cume_dist" => {
                    let (place, all) = (self.columns.add("place", Type::Int), self.columns.add("rows", Type::Int));
                    let (function, tree) = self.distribution(call, [place, all], level).map_err(located(call))?;
                    add(place, function, &order);
                    add(all, rows_until(None), &[]);
                    tree
                }
                _ => {
                    let (id, function) = self.window_function(call, &window, &order, level).map_err(located(call))?;
                    add(id, function, &order);
                    self.columns.tree(id)
                }
            };
            computed.push((call.clone(), tree));
        }
        // A numbering comes last and alone, so that a filter on it can turn it into a rank that keeps few rows.
        overs.sort_by_key(is_place);
        overs.into_iter().for_each(|over| level.table.relation.wrap(|input| Relation::Over(input, over)));
        level.computed.extend(computed);
        Ok(())
    }

    /// A function of a row's place and of the number of all rows. Gives how that place is found, and the result.
    fn distribution(
        &mut self,
        call: &ast::Function,
        ids: [Id; 2],
        level: &mut Level,
    ) -> Result<(WindowFunction<Id>, Tree), Problem> {
        let (name, arguments) = (name_of(call), Arguments::of(call)?);
        let values: Vec<Tree> =
            arguments.values.iter().flatten().map(|value| self.expression(value, level)).collect::<Result<_, _>>()?;
        let (function, formula) = match (name.as_str(), &values[..]) {
            ("cume_dist", []) => (rows_until(Some(0)), "cast(place as float) / total".to_owned()),
            ("percent_rank", []) => {
                (WindowFunction::Place(Numbering::Rank), "cast(place - 1 as float) / greatest(total - 1, 1)".to_owned())
            }
            // The first `total % n` tiles have one row more than the others.
            ("ntile", [tiles]) if let Some(n @ 1..) = tiles.as_int() => {
                let formula = format!(
                    "1 + greatest((place - 1) / (total / {n} + 1), (place - 1 - total % {n}) / greatest(total / {n}, 1))"
                );
                (WindowFunction::Place(Numbering::RowNumber), formula)
            }
            _ => {
                return Err(Problem::new(message!("arguments-wrong", name), message!("write-distribution-call")));
            }
        };
        let columns = ["place", "total"].map(|name| Column { name: name.to_owned(), kind: Type::Int });
        let tree = Expression::compile(&formula, &columns, self.columns.zone)?.tree().clone();
        Ok((function, tree.renumber(&|column| ids[column])))
    }

    fn window_function(
        &mut self,
        call: &ast::Function,
        window: &WindowSpec,
        order: &[SortKey<Id>],
        level: &mut Level,
    ) -> Result<(Id, WindowFunction<Id>), Problem> {
        if is_aggregate(call) {
            let (id, call) = self.aggregate(call, level)?;
            return Ok((id, WindowFunction::Aggregate(call, self.frame(window, order)?)));
        }
        let (name, arguments) = (name_of(call), Arguments::of(call)?);
        let values: Vec<Tree> =
            arguments.values.iter().flatten().map(|value| self.expression(value, level)).collect::<Result<_, _>>()?;
        let function = match (name.as_str(), &values[..]) {
            _ if call.filter.is_some() || arguments.nulls == Some(NullTreatment::IgnoreNulls) => {
                return Err(Problem::new(message!("cannot-skip-rows", name), message!("use-last-value")));
            }
            ("row_number", []) => WindowFunction::Place(Numbering::RowNumber),
            ("rank", []) => WindowFunction::Place(Numbering::Rank),
            ("dense_rank", []) => WindowFunction::Place(Numbering::DenseRank),
            ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
                let distance =
                    rest.first().map_or(Some(1), Tree::as_int).filter(|distance| distance.abs() < MAX_DISTANCE);
                let distance = distance.ok_or_else(|| {
                    Problem::new(message!("distance-not-whole"), message!("write-call-with-distance", name))
                })?;
                let default = rest.get(1).cloned();
                let result =
                    self.columns.call("coalesce", [value.clone(), default.clone().unwrap_or(value.clone())])?.kind;
                let cast = |tree: Tree| weir_expr::cast(tree, result, self.columns.zone);
                let (value, default) = (cast(value.clone())?, default.map(cast).transpose()?);
                WindowFunction::Neighbour {
                    value,
                    distance: if name == "lag" { -distance } else { distance },
                    default,
                    result,
                }
            }
            _ if NAMES.contains(&name.as_str()) => {
                return Err(Problem::new(message!("arguments-wrong", name), message!("write-window-call")));
            }
            _ => return Err(Problem::unknown(message!("noun-window-function"), &name, NAMES)),
        };
        let id = self.columns.add(&name, function.result());
        Ok((id, function.map(|tree| self.columns.compute(&mut level.table.relation, &name, tree))))
    }

    /// Binds a window's frame. Without one, an aggregate covers the rows up to the current row's last peer.
    fn frame(&self, window: &WindowSpec, order: &[SortKey<Id>]) -> Result<Frame, Problem> {
        let Some(frame) = &window.window_frame else {
            return Ok(Frame { counts_rows: false, start: None, end: order.first().map(|_| 0) });
        };
        let unit = match (frame.units, order) {
            (WindowFrameUnits::Rows, _) => Some(Type::Int),
            (WindowFrameUnits::Range, [only]) => Some(self.columns.kind(only.value)),
            (WindowFrameUnits::Range, _) => None,
            (WindowFrameUnits::Groups, _) => {
                return Err(Problem::new(message!("groups-frame"), message!("use-rows-or-range")));
            }
        };
        let bound = |bound: &WindowFrameBound| match bound {
            WindowFrameBound::CurrentRow => Ok(Some(0)),
            WindowFrameBound::Preceding(None) | WindowFrameBound::Following(None) => Ok(None),
            WindowFrameBound::Preceding(Some(amount)) => distance(amount, unit).map(|distance| Some(-distance)),
            WindowFrameBound::Following(Some(amount)) => distance(amount, unit).map(Some),
        };
        let end = frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow);
        if frame.start_bound == WindowFrameBound::Following(None) || *end == WindowFrameBound::Preceding(None) {
            return Err(Problem::new(message!("frame-reversed"), message!("swap-bounds")));
        }
        Ok(Frame {
            counts_rows: frame.units == WindowFrameUnits::Rows,
            start: bound(&frame.start_bound)?,
            end: bound(end)?,
        })
    }
}

/// Counts a partition's rows, up to a bound of a `range`.
fn rows_until(end: Option<i64>) -> WindowFunction<Id> {
    let count = Call::plain(Function::Count, None, Type::Bool, Type::Int);
    WindowFunction::Aggregate(count, Frame { counts_rows: false, start: None, end })
}

fn is_place(over: &Over) -> bool {
    matches!(over.functions[..], [(_, WindowFunction::Place(_))])
}

/// A frame's bound, in the units in which values of this type are held.
fn distance(amount: &Expr, unit: Option<Type>) -> Result<i64, Problem> {
    let distance = match unit {
        Some(Type::Timestamp) => Some(super::windows::length(amount)?),
        Some(Type::Date) => Some(super::windows::length(amount)? / DAY),
        Some(kind @ (Type::Int | Type::Decimal { .. })) => scaled(amount.to_string().as_bytes(), kind.scale().into())
            .filter(|number| number.exact)
            .and_then(|number| i64::try_from(number.value).ok()),
        _ => {
            return refusal(amount, message!("range-frame-key"), message!("cast-or-use-rows"));
        }
    };
    let distance = distance.filter(|distance| (0..MAX_DISTANCE).contains(distance));
    distance.map_or_else(
        || refusal(amount, message!("frame-distance-invalid", amount), message!("write-non-negative-constant")),
        Ok,
    )
}

/// A call's window, with all that it takes over from named ones.
fn window_of(call: &ast::Function, named: &[NamedWindowDefinition]) -> Result<WindowSpec, Problem> {
    let by_name = |name: &ast::Ident| WindowSpec {
        window_name: Some(name.clone()),
        partition_by: Vec::new(),
        order_by: Vec::new(),
        window_frame: None,
    };
    let mut window = match &call.over {
        Some(WindowType::WindowSpec(window)) => window.clone(),
        Some(WindowType::NamedWindow(name)) => by_name(name),
        None => unreachable!("it is a window function by its `over`"),
    };
    // A definition can only build on an earlier one.
    let mut known = named;
    while let Some(name) = window.window_name.take() {
        let at = known.iter().position(|it| it.0.value == name.value);
        let at = at.ok_or_else(|| {
            Problem::unknown(message!("noun-window"), &name.value, known.iter().map(|it| it.0.value.as_str()))
        })?;
        let base = match &known[at].1 {
            NamedWindowExpr::WindowSpec(base) => base.clone(),
            NamedWindowExpr::NamedWindow(name) => by_name(name),
        };
        window = WindowSpec {
            window_name: base.window_name,
            partition_by: [base.partition_by, window.partition_by].concat(),
            order_by: [base.order_by, window.order_by].concat(),
            window_frame: window.window_frame.or(base.window_frame),
        };
        known = &known[..at];
    }
    Ok(window)
}

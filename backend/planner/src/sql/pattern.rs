//! Conditions and measures over the rows of a match, for `match_recognize` and the `pattern` node.

use sqlparser::ast::Expr;
use weir_model::{message::message, problem::Problem, time::Millis, value::Type};
use weir_plan::{Condition, EVENT_TIME, Instruction, Pick, Reference, Resume, Search, SortKey, Tree, WindowFunction};

use super::{
    Binder, Scope, Table, aggregate_call,
    aggregates::{Arguments, is_aggregate, name_of},
    expressions::Level,
    located, refusal,
    scope::Name,
};
use crate::relation::{Id, Over, Pattern, Relation};

/// Limits a pattern's program. Repetitions are unrolled, so this limits their counts too.
pub const MAX_INSTRUCTIONS: usize = 10_000;

/// A pattern whose conditions and measures are being bound.
pub struct Matching {
    level: Level,
    key: Vec<Id>,
    order: Vec<SortKey<Id>>,
    variables: Vec<String>,
    conditions: Vec<Condition<Id>>,
    /// What the measures read, each with its column in a match.
    references: Vec<(Id, Reference<Id>)>,
    measures: Vec<(String, Tree)>,
    /// The column with a match's time.
    pub(super) time: Id,
}

/// The values that an expression takes from a match's rows, each under the id by which it reads that.
type References = Vec<(Id, Reference<Id>)>;

impl Binder<'_> {
    /// Begins a pattern. Each variable takes any row until it is defined.
    pub fn matching(
        &mut self,
        mut table: Table,
        key: Vec<Id>,
        order: Vec<SortKey<Id>>,
        variables: Vec<String>,
    ) -> Matching {
        let always = self.columns.compute(&mut table.relation, "always", Tree::bool(true));
        let (conditions, time) =
            (vec![Condition::OfRow(always); variables.len()], self.columns.add(EVENT_TIME, Type::Timestamp));
        Matching {
            level: Level::new(table),
            key,
            order,
            variables,
            conditions,
            references: Vec::new(),
            measures: Vec::new(),
            time,
        }
    }

    pub fn define(&mut self, matching: &mut Matching, variable: usize, condition: &Expr) -> Result<(), Problem> {
        let (tree, references) = self.over_match(matching, condition, false)?;
        if tree.kind != Type::Bool {
            return refusal(condition, message!("condition-not-bool", kind = tree.kind), message!("write-condition"));
        }
        let own_column = |(_, reference): &(Id, Reference<Id>)| match reference.pick {
            Pick::Last(column, 0) if reference.variable.is_none_or(|other| other == variable) => Some(column),
            _ => None,
        };
        let place_of = |id: Id| references.iter().position(|(own, _)| *own == id).unwrap_or_default();
        matching.conditions[variable] = match references.iter().map(own_column).collect::<Option<Vec<Id>>>() {
            Some(columns) => {
                let tree = tree.renumber(&|id| columns[place_of(id)]);
                Condition::OfRow(self.columns.compute(
                    &mut matching.level.table.relation,
                    &matching.variables[variable],
                    tree,
                ))
            }
            None => Condition::OfMatch(tree.renumber(&place_of), references.into_iter().map(|(_, it)| it).collect()),
        };
        Ok(())
    }

    pub fn measure(&mut self, matching: &mut Matching, name: &str, expr: &Expr) -> Result<(), Problem> {
        let (tree, references) = self.over_match(matching, expr, true)?;
        matching.references.extend(references);
        matching.measures.push((name.to_owned(), tree));
        Ok(())
    }

    /// The matches, with the key, the measures and their `event_time`.
    pub fn matches(
        &mut self,
        matching: Matching,
        program: Vec<Instruction>,
        within: Option<Millis>,
        resume: Resume,
    ) -> Table {
        let Matching { level, key, order, conditions, references, measures, time, .. } = matching;
        let name = |id: &Id| {
            level
                .table
                .scope
                .0
                .iter()
                .find(|name| name.id == *id)
                .map_or(self.columns.name(*id), |name| &name.column)
                .to_owned()
        };
        let mut scope = Scope(key.iter().map(|id| Name::new(&name(id), *id)).collect());
        let (mut columns, references): (Vec<Id>, _) = references.into_iter().unzip();
        columns.push(time);
        let search = Search { program, variables: conditions, within, measures: references, resume };
        let mut relation =
            Relation::Pattern(Box::new(level.table.relation), Box::new(Pattern { key, order, search, columns }));
        scope.0.extend(
            measures.into_iter().map(|(name, tree)| Name::new(&name, self.columns.compute(&mut relation, &name, tree))),
        );
        scope.0.extend(
            scope
                .find(None, EVENT_TIME)
                .is_ok_and(|it| it.is_none())
                .then(|| Name { is_implicit: true, ..Name::new(EVENT_TIME, time) }),
        );
        Table { relation, scope }
    }

    /// An expression over a match. Its columns are the references that this also gives.
    fn over_match(
        &mut self,
        matching: &mut Matching,
        expr: &Expr,
        is_measure: bool,
    ) -> Result<(Tree, References), Problem> {
        let (zone, library, mut references) = (self.columns.zone, self.library.clone(), Vec::new());
        let mut resolve = |part: &Expr| {
            if let Expr::Function(call) = part
                && name_of(call) == "match_rowtime"
                && is_measure
            {
                return Ok(Some(self.columns.tree(matching.time)));
            }
            let Some((reference, kind)) = self.reference(matching, part)? else { return Ok(None) };
            let id = references.push_mut((self.columns.add(&part.to_string(), kind), reference)).0;
            Ok(Some(self.columns.tree(id)))
        };
        let tree = weir_expr::sql::bind(expr, &mut resolve, zone, &library)?;
        weir_expr::Expression::new(tree.clone(), zone).map_err(located(expr))?;
        Ok((tree, references))
    }

    /// The reference to a match's rows that this part of an expression makes, with its type. `None` if it makes none.
    fn reference(&mut self, matching: &mut Matching, part: &Expr) -> Result<Option<(Reference<Id>, Type)>, Problem> {
        let mut variable = None;
        let (name, value, offset) = match part {
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => ("last".to_owned(), part, None),
            Expr::Function(call) if is_aggregate(call) => {
                let typed =
                    aggregate_call(call, self.columns.zone, &mut |expr| self.over_row(matching, expr, &mut variable))?;
                let call = self.call_on_columns(typed, &call.to_string(), &mut matching.level.table.relation)?;
                return Ok(Some((Reference { variable, pick: Pick::Aggregate(call.clone()) }, call.result)));
            }
            Expr::Function(call) if ["first", "last", "prev"].contains(&name_of(call).as_str()) => {
                match Arguments::of(call)?.values[..] {
                    [Some(value)] => (name_of(call), value, None),
                    [Some(value), Some(offset)] if offset.to_string().parse::<u16>().is_ok() => {
                        (name_of(call), value, offset.to_string().parse().ok())
                    }
                    _ => {
                        return refusal(
                            call,
                            message!("navigation-arguments"),
                            message!("write-navigation", call = name_of(call)),
                        );
                    }
                }
            }
            _ => return Ok(None),
        };
        let tree = self.over_row(matching, value, &mut variable)?;
        let (kind, relation) = (tree.kind, &mut matching.level.table.relation);
        let column = self.columns.compute(relation, &value.to_string(), tree);
        let pick = match name.as_str() {
            "first" => Pick::First(column, offset.unwrap_or(0)),
            "last" => Pick::Last(column, offset.unwrap_or(0)),
            // The row before need not be in the match, so each row is given that value beforehand.
            _ => {
                let before = WindowFunction::Neighbour {
                    value: column,
                    distance: -(offset.unwrap_or(1) as i64),
                    default: None,
                    result: kind,
                };
                let id = self.columns.add("prev", kind);
                let over =
                    Over { key: matching.key.clone(), order: matching.order.clone(), functions: vec![(id, before)] };
                relation.wrap(|input| Relation::Over(input, over));
                Pick::Last(id, 0)
            }
        };
        Ok(Some((Reference { variable, pick }, kind)))
    }

    /// An expression over one row. Notes the variable whose columns it names, as `a` in `a.price`.
    fn over_row(
        &mut self,
        matching: &mut Matching,
        expr: &Expr,
        variable: &mut Option<usize>,
    ) -> Result<Tree, Problem> {
        let (zone, library) = (self.columns.zone, self.library.clone());
        let mut resolve = |part: &Expr| {
            let column = match part {
                Expr::CompoundIdentifier(parts) => {
                    match matching.variables.iter().position(|known| known.eq_ignore_ascii_case(&parts[0].value)) {
                        Some(own) if *variable.get_or_insert(own) != own => {
                            return refusal(part, message!("two-variables-at-once"), message!("use-call-for-each"));
                        }
                        Some(_) => Expr::CompoundIdentifier(parts[1..].to_vec()),
                        None => part.clone(),
                    }
                }
                Expr::Identifier(_) => part.clone(),
                _ => return Ok(None),
            };
            self.expression(&column, &mut matching.level).map(Some)
        };
        weir_expr::sql::bind(expr, &mut resolve, zone, &library)
    }
}

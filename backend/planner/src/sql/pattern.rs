//! `match_recognize`, and what the `pattern` node shares with it: conditions and measures over the rows of a match.

use sqlparser::ast::{
    self, AfterMatchSkip, Expr, Ident, MatchRecognizePattern as Syntax, MatchRecognizeSymbol, RepetitionQuantifier,
    RowsPerMatch, TableFactor,
};
use weir_model::{problem::Problem, time::Millis, value::Type};
use weir_plan::{Condition, EVENT_TIME, Instruction, Pick, Reference, Resume, Search, SortKey, Tree, WindowFunction};

use super::{
    Binder, Scope, Table, aggregate_call,
    aggregates::{Arguments, is_aggregate, name_of},
    expressions::Level,
    located, place, refusal,
    scope::Name,
    syntax::WITHIN,
    windows::length,
};
use crate::relation::{Id, Over, Pattern, Relation};

/// A repetition is written out, so this also bounds how often one may be asked for.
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
    time: Id,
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
            return refusal(
                condition,
                format!("it gives a {}, not true or false", tree.kind),
                "write a comparison, such as `amount > 0`",
            );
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

    /// What this part of an expression reads from a match, if it is one that does.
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
                            "it takes a value, and perhaps a number of rows",
                            format!("write {}(a.price, 1)", name_of(call)),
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
                            return refusal(
                                part,
                                "this reads the rows of two variables at once",
                                "use a call for each",
                            );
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

    pub(super) fn match_recognize(&mut self, factor: &TableFactor) -> Result<Table, Problem> {
        let TableFactor::MatchRecognize {
            table,
            partition_by,
            order_by,
            measures,
            rows_per_match,
            after_match_skip,
            pattern,
            symbols,
            ..
        } = factor
        else {
            unreachable!("this is for `match_recognize`")
        };
        if matches!(rows_per_match, Some(RowsPerMatch::AllRows(_))) {
            return Err(Problem::new(
                "Weir's SQL has no `all rows per match`",
                "collect them in a measure, with array_agg",
            ));
        }
        let mut level = Level::new(self.table(table)?);
        let key = partition_by.iter().map(|expr| self.column(expr, &mut level)).collect::<Result<_, _>>()?;
        let order: Vec<SortKey<Id>> =
            order_by.iter().map(|key| self.sort_key(key, &mut level)).collect::<Result<_, _>>()?;
        if order.first().is_none_or(|time| time.descending) {
            return Err(Problem::new(
                "a pattern takes rows in order of their event time",
                "write `order by` that column, ascending",
            ));
        }
        let mut compiler = Compiler::default();
        if compiler.compile(pattern)? == 0 {
            return Err(Problem::new("the pattern also matches no row at all", "make one of its parts required"));
        }
        let mut matching = self.matching(level.table, key, order, compiler.variables.clone());
        self.columns.set_place(matching.time, order_by.first().and_then(place));
        let mut within = None;
        for ast::SymbolDefinition { symbol, definition } in symbols {
            match symbol.value == WITHIN {
                true => within = Some(length(definition)?),
                false => self.define(&mut matching, compiler.find(symbol)?, definition)?,
            }
        }
        measures.iter().try_for_each(|measure| self.measure(&mut matching, &measure.alias.value, &measure.expr))?;
        let resume = match after_match_skip {
            None | Some(AfterMatchSkip::PastLastRow) => Resume::PastLastRow,
            Some(AfterMatchSkip::ToNextRow) => Resume::NextRow,
            Some(AfterMatchSkip::ToFirst(name)) => Resume::First(compiler.find(name)?),
            Some(AfterMatchSkip::ToLast(name)) => Resume::Last(compiler.find(name)?),
        };
        Ok(self.matches(matching, compiler.program, within.map(|within| within.max(1)), resume))
    }
}

/// Turns a pattern's syntax into a program.
#[derive(Default)]
struct Compiler {
    program: Vec<Instruction>,
    variables: Vec<String>,
}

impl Compiler {
    fn find(&self, name: &Ident) -> Result<usize, Problem> {
        let found = self.variables.iter().position(|known| known.eq_ignore_ascii_case(&name.value));
        found.ok_or_else(|| {
            located(&Expr::Identifier(name.clone()))(Problem::unknown(
                "variable",
                &name.value,
                self.variables.iter().map(String::as_str),
            ))
        })
    }

    /// Gives the least number of rows that it matches.
    fn compile(&mut self, pattern: &Syntax) -> Result<usize, Problem> {
        if self.program.len() > MAX_INSTRUCTIONS {
            return Err(Problem::new(
                format!("the pattern has more than {MAX_INSTRUCTIONS} steps, with its repetitions written out"),
                "use `+`, and test count(a.x) in `define`",
            ));
        }
        match pattern {
            Syntax::Symbol(MatchRecognizeSymbol::Named(name)) => {
                self.variables.extend(self.find(name).is_err().then(|| name.value.clone()));
                self.program.push(Instruction::Take(self.find(name)?));
                Ok(1)
            }
            Syntax::Group(inner) => self.compile(inner),
            Syntax::Concat(parts) => parts.iter().map(|part| self.compile(part)).sum(),
            Syntax::Alternation(ways) => {
                let (mut least, mut exits) = (usize::MAX, Vec::new());
                for (at, way) in ways.iter().enumerate() {
                    let fork = self.reserve();
                    least = least.min(self.compile(way)?);
                    exits.push(self.reserve());
                    let is_last = at + 1 == ways.len();
                    self.program[fork] = if is_last {
                        Instruction::Jump(fork + 1)
                    } else {
                        Instruction::Fork(fork + 1, self.program.len())
                    };
                }
                let end = self.program.len();
                exits.into_iter().for_each(|exit| self.program[exit] = Instruction::Jump(end));
                Ok(least)
            }
            // The parser reads the `?` that makes a repetition reluctant as another repetition.
            Syntax::Repetition(inner, quantifier) => match (&**inner, quantifier) {
                (Syntax::Repetition(inner, quantifier), RepetitionQuantifier::AtMostOne) => {
                    self.repeat(inner, quantifier, false)
                }
                _ => self.repeat(inner, quantifier, true),
            },
            _ => Err(Problem::new(
                format!("a pattern cannot hold `{pattern}`"),
                "use variables, brackets, `|` and repetitions",
            )),
        }
    }

    fn repeat(&mut self, pattern: &Syntax, quantifier: &RepetitionQuantifier, greedy: bool) -> Result<usize, Problem> {
        let (least, most) = match *quantifier {
            RepetitionQuantifier::ZeroOrMore => (0, None),
            RepetitionQuantifier::OneOrMore => (1, None),
            RepetitionQuantifier::AtMostOne => (0, Some(1)),
            RepetitionQuantifier::Exactly(count) => (count, Some(count)),
            RepetitionQuantifier::AtLeast(least) => (least, None),
            RepetitionQuantifier::AtMost(most) => (0, Some(most)),
            RepetitionQuantifier::Range(least, most) => (least, Some(most)),
        };
        let (mut rows, mut forks) = (0, Vec::new());
        for round in 0..most.unwrap_or(least.saturating_add(1)) {
            forks.extend((round >= least).then(|| self.reserve()));
            rows = self.compile(pattern)?;
            if rows == 0 {
                break;
            }
        }
        if rows == 0 || most.is_some_and(|most| most < least) {
            return Err(Problem::new(
                format!("`{pattern}{quantifier}` repeats what may be no row"),
                "repeat something that takes a row",
            ));
        }
        self.program.extend(forks.last().filter(|_| most.is_none()).map(|fork| Instruction::Jump(*fork)));
        let end = self.program.len();
        for fork in forks {
            self.program[fork] =
                if greedy { Instruction::Fork(fork + 1, end) } else { Instruction::Fork(end, fork + 1) };
        }
        Ok(rows * least as usize)
    }

    /// A place for an instruction whose targets are not yet known.
    fn reserve(&mut self) -> usize {
        self.program.push(Instruction::Jump(0));
        self.program.len() - 1
    }
}

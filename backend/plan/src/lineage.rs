//! Column lineage: how each member of an output's messages is computed from the sources' fields.

use crate::{Constant, Fingerprint, Form, MessageKey, Operator, Plan, PortId, Tree, Vertex, fingerprint_of};

/// How a column is computed.
#[derive(Debug, Clone, PartialEq)]
pub struct Lineage {
    /// Equal for two columns that are the same function of the same input fields. Filters and window sizes do not count.
    pub formula: Fingerprint,
    /// The value that it has in every row, where that is known.
    pub constant: Option<Constant>,
}

/// The members of an output's messages, by their names.
#[derive(Debug, Default)]
pub struct Members {
    pub key: Vec<(String, Lineage)>,
    pub value: Vec<(String, Lineage)>,
}

/// The lineage of every column so far, indexed by vertex, port and column.
type Known = Vec<Vec<Vec<Lineage>>>;

impl Plan {
    pub fn members_of(&self, output: &str) -> Members {
        let Some((vertex, output, edge)) =
            self.output(output).and_then(|(it, own)| Some((it, own, it.input.as_ref()?)))
        else {
            return Members::default();
        };
        let mut known = Known::new();
        for vertex in &self.vertices {
            let input = input_of(vertex, &known);
            known.push((0..vertex.ports.len()).map(|port| of_port(vertex, port, &input)).collect());
        }
        let input = input_of(vertex, &known);
        // A window's key travels beside its rows, so the column may have been dropped on the way.
        let carried = |fingerprint: Fingerprint| {
            let before = |port: &PortId| only_input(&self.vertices[port.vertex]);
            let found = std::iter::successors(only_input(vertex), before).find_map(|port| {
                let column = self.edge(port).fields.iter().position(|field| field.fingerprint == fingerprint)?;
                Some(known[port.vertex][port.port][column].clone())
            });
            found.unwrap_or(Lineage::of(fingerprint))
        };
        let key = match &output.key {
            MessageKey::Columns { named, .. } => {
                named.iter().map(|(name, column)| (name.clone(), input[*column].clone())).collect()
            }
            MessageKey::OfResults => {
                let fields = edge.producers.iter().take(1).flat_map(|producer| &producer.key);
                fields.map(|field| (field.name.clone(), carried(field.fingerprint))).collect()
            }
        };
        let value = output.value.iter().map(|column| (edge.fields[*column].name.clone(), input[*column].clone()));
        Members { key, value: value.collect() }
    }
}

impl Lineage {
    fn of(parts: impl serde::Serialize) -> Self {
        Self { formula: fingerprint_of(parts), constant: None }
    }
}

fn only_input(vertex: &Vertex) -> Option<PortId> {
    if let [only] = &vertex.inputs[..] { Some(only.port) } else { None }
}

fn input_of(vertex: &Vertex, known: &Known) -> Vec<Lineage> {
    let sides = vertex.inputs.iter().map(|input| {
        let port = &known[input.port.vertex][input.port.port];
        Vec::from_iter(input.columns.iter().map(|column| port[*column].clone()))
    });
    if vertex.operator.has_sides() {
        return sides.flatten().collect();
    }
    let merged = |(a, b): (Lineage, Lineage)| if a == b { a } else { Lineage::of((a.formula, b.formula)) };
    sides.reduce(|all, more| all.into_iter().zip(more).map(merged).collect()).unwrap_or_default()
}

fn of_tree(tree: &Tree, input: &[Lineage]) -> Lineage {
    match &tree.form {
        Form::Column(column) => input[*column].clone(),
        Form::Constant(value) => Lineage { constant: Some(value.clone()), ..Lineage::of(value) },
        Form::Call(name, operands) => {
            Lineage::of((name, tree.kind, Vec::from_iter(operands.iter().map(|it| of_tree(it, input).formula))))
        }
    }
}

fn of_port(vertex: &Vertex, port: usize, input: &[Lineage]) -> Vec<Lineage> {
    let fields = &vertex.ports[port].edge.fields;
    let picked = |columns: &[usize]| Vec::from_iter(columns.iter().map(|column| input[*column].clone()));
    match &vertex.operator {
        Operator::Project(project) => {
            let computed = project.expressions.iter().map(|it| of_tree(&it.tree, input));
            let all = Vec::from_iter(input.iter().cloned().chain(computed));
            project.order.iter().map(|place| all[*place].clone()).collect()
        }
        Operator::Filter(conditions) => {
            let mut columns = input.to_vec();
            for condition in conditions.get(port).map(|it| it.tree.clone().conjuncts()).unwrap_or_default() {
                if let Some(("=", [a, b])) = condition.as_call()
                    && let (Form::Column(column), Form::Constant(value)) | (Form::Constant(value), Form::Column(column)) =
                        (&a.form, &b.form)
                {
                    columns[*column].constant = Some(value.clone());
                }
            }
            columns
        }
        Operator::Window(window) if port == 0 => {
            // The bounds stand between the key and the aggregates, and the implicit columns last.
            let first_call = fields.len() - window.implicit.len() - window.calls.len();
            let bounds = (0..first_call - window.key.len()).rev().map(|from_end| Lineage::of(("bound", from_end)));
            let calls = window.calls.iter().map(|call| {
                Lineage::of((&call.function, call.argument.as_ref().map(|it| of_tree(&it.tree, input).formula)))
            });
            picked(&window.key)
                .into_iter()
                .chain(bounds)
                .chain(calls)
                .chain(window.implicit.iter().map(Lineage::of))
                .collect()
        }
        Operator::Aggregate(aggregate) => {
            let calls =
                aggregate.calls.iter().map(|call| Lineage::of(call.clone().map(|column| input[column].formula)));
            picked(&aggregate.key).into_iter().chain(calls).collect()
        }
        // The others pass their input's columns on in place, and perhaps add some. An outer join may make them null.
        operator => {
            let given = vertex.input.as_ref().map_or(&[][..], |edge| &edge.fields);
            let of = |(column, field): (usize, &crate::Field)| match given.get(column) {
                Some(own) if (&own.name, own.kind) == (&field.name, field.kind) => {
                    let constant = input[column].constant.clone().filter(|_| !operator.has_sides());
                    Lineage { constant, ..input[column] }
                }
                _ => Lineage::of(field.fingerprint),
            };
            fields.iter().enumerate().map(of).collect()
        }
    }
}

//! Vertices with state by key, and the step from a window's results to rows that they can take.

use weir_model::{message::message, problem::Problem, time::Millis, value::Type};
use weir_plan::{
    Changes, Closing, Edge, EmptyStart, Facts, Field, History, Input, Operator, PortId, Scalar, State, Table, Tree,
    Visibility, fingerprint_of,
};

use super::{Builder, Inflow, Planned};

/// How long an operator keeps a key's state.
#[derive(Clone, Copy)]
pub enum Retention {
    /// For ever.
    Unbounded,
    /// Until its rows are taken back, so no longer than the state that they come from.
    AsInput,
    /// For ever, but there is only one key. Its state may still grow.
    OneKey { grows: bool },
    /// Rows go as the watermark passes them, but something of each key stays.
    LatestPerKey,
    /// Until the watermark has passed all rows that lie this near. Results come `once` then, or as changes before.
    Nearby { reach: Millis, once: bool },
    /// Until the watermark has closed the key. Results come `once` then, or as changes before.
    UntilClosed { once: bool },
}

impl Retention {
    pub fn of_closing(closing: Closing) -> Self {
        Self::UntilClosed { once: closing.once }
    }
}

impl Builder<'_> {
    /// Adds an operator that stores all columns of its inputs by `key`, and gives the rows of `edge`.
    pub fn add_keyed(
        &mut self,
        ports: &[PortId],
        operator: Operator,
        key: Vec<usize>,
        mut edge: Edge,
        retention: Retention,
        keep_for: Option<Millis>,
    ) -> PortId {
        let edges: Vec<&Edge> = ports.iter().map(|port| self.edge(*port)).collect();
        let inputs: Vec<_> = edges.iter().map(|edge| (edge.rows, edge.fingerprints(&edge.all()))).collect();
        edge.rows = fingerprint_of((&operator, inputs));
        edge.fields.iter_mut().enumerate().for_each(|(at, field)| field.fingerprint = fingerprint_of((edge.rows, at)));
        let (history, waits, start) = match retention {
            Retention::Unbounded | Retention::AsInput | Retention::OneKey { .. } => {
                (History::Whole, false, EmptyStart::Never)
            }
            Retention::LatestPerKey => (History::Whole, true, EmptyStart::Never),
            Retention::Nearby { reach, once } => {
                (History::Nearby(reach), true, if once { EmptyStart::IfNew } else { EmptyStart::Never })
            }
            Retention::UntilClosed { once } => {
                (History::Whole, true, if once { EmptyStart::IfNew } else { EmptyStart::Never })
            }
        };
        let fields = edges.iter().flat_map(|edge| edge.fields.iter().cloned()).collect();
        let input = Edge { fields, ..edges[0].clone() };
        let inputs = ports.iter().zip(&edges).map(|(port, edge)| Input { port: *port, columns: edge.all() }).collect();
        let (state, has_one_key) =
            (Some(State { fingerprint: edge.rows, start }), key.is_empty() && !matches!(operator, Operator::Table(_)));
        let facts = Facts {
            reads: input.all(),
            state,
            history,
            waits,
            deadline: None,
            keyed_by: Some(key),
            takes_first: false,
            makes_rows: true,
        };
        let keep_for = keep_for.filter(|_| !matches!(retention, Retention::OneKey { .. }));
        match retention {
            Retention::Unbounded | Retention::LatestPerKey if keep_for.is_none() => {
                self.warn(message!("state-grows-with-keys"), message!("use-keep-for"))
            }
            Retention::OneKey { grows: true } => {
                self.warn(message!("state-grows-with-input"), message!("group-by-window"))
            }
            _ => {}
        }
        let port = self.add(Some(Inflow { inputs, edge: input }), Planned::new(operator, edge, facts));
        let vertex = &mut self.plan.vertices[port.vertex];
        (vertex.keep_for, vertex.parallelism) = (keep_for, has_one_key.then_some(1));
        port
    }

    /// The same rows, as appended or weighted ones with their key among their columns.
    pub fn relational(&mut self, port: PortId) -> Result<PortId, Problem> {
        let input = self.edge(port);
        let Some(first) = input.producers.first() else { return Ok(port) };
        let has_one_key = input.collision.is_none()
            && !input.has_read_rows()
            && input.producers.iter().all(|producer| producer.key_columns() == first.key_columns());
        let (mut edge, mut exposed, mut key) = (input.clone(), Vec::new(), Vec::new());
        for (place, field) in first.key.iter().enumerate().filter(|_| has_one_key) {
            let is_in_all = input.producers.iter().all(|producer| producer.key[place].fingerprint == field.fingerprint);
            let copy = input.fields.iter().position(|own| is_in_all && own.fingerprint == field.fingerprint);
            key.push(copy.unwrap_or(edge.fields.len()));
            if copy.is_none() {
                exposed.push(place);
                edge.fields.push(Field {
                    visibility: Visibility::Carried,
                    ..Field::new(&field.name, field.kind, fingerprint_of((input.rows, place)))
                });
            }
        }
        edge.set_key(has_one_key.then_some(&key));
        (edge.producers, edge.collision) = (Vec::new(), None);
        if !input.is_changing() {
            return Ok(
                self.add_after(port, Planned::new(Operator::ExposeKey(exposed), edge, Facts::stateless(Vec::new())))
            );
        }
        if !has_one_key {
            let message = message!("changing-windows-merged");
            return Err(Problem::new(message, message!("use-union-all")).option("input"));
        }
        let delay = input.time_windows().map(|windows| windows.lateness()).max().unwrap_or(0);
        (edge.changes, edge.timed) = (Changes::Weighted, false);
        let table = Operator::Table(Table::OfResults { exposed, delay });
        Ok(self.add_keyed(&[port], table, Vec::new(), edge, Retention::UntilClosed { once: false }, None))
    }

    /// Adds a vertex of constant rows. It reads the node's first input with all rows filtered out,
    /// only to get its barriers.
    pub fn values(&mut self, columns: Vec<(&str, Type)>, rows: Vec<Vec<Tree>>) -> PortId {
        let nothing = self.project(self.inputs[0].1, Vec::new(), super::Carry::Nothing);
        let nothing = self.filter(nothing, Scalar { tree: Tree::bool(false), text: String::new() });
        let fields = columns.into_iter().map(|(name, kind)| Field::new(name, kind, 0)).collect();
        let edge = Edge { fields, keyed: rows.len() == 1, ..Edge::new(self.zone(), 0, Millis::MIN) };
        self.add_keyed(&[nothing], Operator::Values(rows), Vec::new(), edge, Retention::OneKey { grows: false }, None)
    }
}

//! Vertices without state: those that choose columns and rows, and those that settle a row's time.

use weir_plan::{
    Deadline, Edge, Facts, Field, Fingerprint, Form, LATE, Operator, Port, PortId, Progress, Project, Scalar, Tree,
    Visibility,
};

use super::{Builder, Inflow, Planned};

/// What a projection keeps of the columns that are not selected. Each kind includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Carry {
    Nothing,
    /// The columns that tell rows apart.
    Key,
    /// The columns that tell which row came later.
    Sequence,
    /// The implicit ones too.
    All,
}

/// A column that a projection is to give.
pub struct Selected {
    pub name: String,
    pub visibility: Visibility,
    pub tree: Tree,
}

impl Selected {
    pub fn new(name: &str, tree: Tree) -> Self {
        Self { name: name.to_owned(), visibility: Visibility::Visible, tree }
    }

    /// An input column, as it is.
    pub fn kept(input: &Edge, column: usize) -> Self {
        let field = &input.fields[column];
        Self { visibility: field.visibility, ..Self::new(&field.name, Tree::column(column, field.kind)) }
    }
}

impl Builder<'_> {
    pub fn project(&mut self, port: PortId, selected: Vec<Selected>, carry: Carry) -> PortId {
        let input = self.edge(port);
        let (mut expressions, mut columns) = (Vec::new(), Vec::new());
        for Selected { name, visibility, tree } in selected {
            let field = Field { visibility, ..computed_field(input, &name, &tree, input.fingerprint(&tree)) };
            let place =
                if let Form::Column(column) = tree.form { column } else { input.fields.len() + expressions.len() };
            expressions.extend((place >= input.fields.len()).then_some(Scalar { tree, text: name }));
            columns.push((field, place));
        }
        let planned = projection(input, expressions, columns, carry);
        let changes_nothing =
            planned.ports[0].edge.fields == input.fields && planned.ports[0].edge.keyed == input.keyed;
        if changes_nothing { port } else { self.add_after(port, planned) }
    }

    /// One port with all rows of an inflow.
    pub fn single(&mut self, inflow: Inflow) -> PortId {
        if let [only] = &inflow.inputs[..] {
            return only.port;
        }
        self.pass_on(inflow)
    }

    pub(super) fn pass_on(&mut self, inflow: Inflow) -> PortId {
        let all = Project { expressions: Vec::new(), order: inflow.edge.all() };
        let planned = Planned::new(Operator::Project(all), inflow.edge.clone(), Facts::stateless(Vec::new()));
        self.add(Some(inflow), planned)
    }

    pub fn filter(&mut self, port: PortId, condition: Scalar) -> PortId {
        let input = self.edge(port);
        let (edge, facts) =
            (input.narrowed(input.fingerprint(&condition.tree)), Facts::stateless(condition.tree.columns()));
        self.add_after(port, Planned::new(Operator::Filter(vec![condition]), edge, facts))
    }

    /// If this column is the event time of rows that were read, sets the late ones aside. It then follows the watermark.
    pub fn punctual(&mut self, port: PortId, time: usize) -> PortId {
        let input = self.edge(port);
        if input.fields[time].progress != Some(Progress::EventTime) {
            return port;
        }
        let mut edge = input.narrowed("punctual");
        for field in edge.fields.iter_mut().filter(|field| field.progress == Some(Progress::EventTime)) {
            field.progress = Some(Progress::Bounded { delay: 0, clock: input.rows });
        }
        let facts = Facts { deadline: Some(Deadline::Watermark), ..Facts::stateless(Vec::new()) };
        let mut planned = Planned::new(Operator::DropLate, edge, facts);
        planned.ports.push(Port { name: LATE.to_owned(), edge: input.narrowed("late") });
        self.add_after(port, planned)
    }

    /// Makes a column that follows the watermark the rows' own time, as a window needs it.
    pub fn retime(&mut self, port: PortId, time: usize) -> PortId {
        let input = self.edge(port);
        let delay = input.fields[time].delay().unwrap_or(0);
        let mut edge =
            Edge { timed: true, sources: Vec::new(), ..input.narrowed(("time", input.fields[time].fingerprint)) };
        for field in &mut edge.fields {
            field.progress = match field.progress {
                Some(Progress::Bounded { delay: own, clock }) => Some(Progress::Bounded { delay: own - delay, clock }),
                _ => None,
            };
        }
        self.add_after(port, Planned::new(Operator::Retime { time, delay }, edge, Facts::stateless(vec![time])))
    }
}

/// The field of an expression. One that only repeats a column, or shifts its time, keeps what is known of it.
pub fn computed_field(input: &Edge, name: &str, tree: &Tree, fingerprint: Fingerprint) -> Field {
    let plain = Field::new(name, tree.kind, fingerprint);
    if let Form::Column(column) = tree.form {
        let Field { in_key, sequence, progress, .. } = input.fields[column];
        return Field { in_key, sequence, progress, ..plain };
    }
    let Some(("add_millis", [time, by])) = tree.as_call() else { return plain };
    match (computed_field(input, name, time, fingerprint).progress, by.as_int().filter(|by| by.abs() < 1 << 50)) {
        (Some(Progress::Bounded { delay, clock }), Some(by)) => {
            Field { progress: Some(Progress::Bounded { delay: delay - by, clock }), ..plain }
        }
        _ => plain,
    }
}

/// Plans a projection.
/// Each of the `columns` comes with its index among the input's columns followed by the expressions.
pub fn projection(input: &Edge, expressions: Vec<Scalar>, mut columns: Vec<(Field, usize)>, carry: Carry) -> Planned {
    let mut keyed = input.keyed;
    for (column, field) in input.fields.iter().enumerate() {
        let is_copy = |own: &Field| own.fingerprint == field.fingerprint && own.in_key == field.in_key;
        let is_selected = columns.iter().any(|(own, place)| *place == column || is_copy(own));
        let is_name_free = columns.iter().all(|(own, _)| !own.is_named() || own.name != field.name);
        let visibility = match field.visibility {
            Visibility::Implicit if carry == Carry::All && is_name_free => Visibility::Implicit,
            _ if is_selected => continue,
            Visibility::Internal if field.in_key && carry >= Carry::Key => Visibility::Internal,
            _ if field.in_key && carry >= Carry::Key => Visibility::Carried,
            _ if field.sequence.is_some() && carry >= Carry::Sequence => Visibility::Internal,
            _ => {
                keyed &= !field.in_key;
                continue;
            }
        };
        columns.push((Field { visibility, ..field.clone() }, column));
    }
    let (mut fields, order): (Vec<Field>, Vec<usize>) = columns.into_iter().unzip();
    // A column that is selected twice counts once.
    for at in 0..fields.len() {
        let is_repeat = order[..at].contains(&order[at]);
        fields[at].in_key &= keyed && !is_repeat;
        fields[at].sequence = fields[at].sequence.filter(|_| !is_repeat);
    }
    let facts = Facts::stateless(expressions.iter().flat_map(|expression| expression.tree.columns()).collect());
    Planned::new(Operator::Project(Project { expressions, order }), Edge { fields, keyed, ..input.clone() }, facts)
}

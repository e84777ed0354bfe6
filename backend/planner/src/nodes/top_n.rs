//! `top_n`: the best rows of each window and group.

use weir_model::{
    message::message,
    problem::Problem,
    topology::{Order, TopN},
    value::Type,
};
use weir_plan::{
    Edge, EmptyStart, Facts, Field, History, Numbering, Operator, Producer, SortKey, State, fingerprint_of,
};

use super::{Query, rank::check_n};
use crate::builder::{Builder, Inflow, Planned, Ports, main_port};

const BOUNDS: [&str; 2] = ["window_start", "window_end"];
const RANK: &str = "rank";

pub fn plan(options: &TopN, builder: &mut Builder<'_>) -> Option<Ports> {
    let inflow = builder.inflow()?;
    let input = &inflow.edge;
    check_n(options.n, builder);
    if input.producers.is_empty()
        && !input.has_read_rows()
        && BOUNDS.iter().all(|bound| input.position(bound).is_some())
    {
        return as_rank(options, builder, inflow);
    }
    let is_like_first =
        |producer: &Producer| producer.windows.is_some() && producer.key_columns() == input.producers[0].key_columns();
    builder.refuse_if(
        input.has_read_rows() || input.producers.is_empty() || !input.producers.iter().all(is_like_first),
        "input",
        message!("top-n-needs-window"),
        message!("put-window-before"),
    );
    builder.problems.extend(input.collision.clone());
    let group = input.find_all("key", &options.key, &mut builder.problems);
    let (by, scores) = builder.compile(input, "by", &options.by)?;
    let columns = input.fingerprints(&input.all());
    let fingerprint =
        fingerprint_of(("top_n", input.rows, columns, scores, options.n, options.order, &group, input.is_changing()));
    let mut edge = Edge { rows: fingerprint, ..input.clone() };
    let taken = |_| Problem::new(message!("rank-column-exists"), message!("rename-in-map"));
    let rank = builder.check_option("input", edge.add(RANK, Type::Int, fingerprint).map_err(taken))?.clone();
    // Drop the window's bounds from the group, since each window is ranked separately anyway.
    let group: Vec<usize> =
        group.into_iter().filter(|&column| !BOUNDS.contains(&input.fields[column].name.as_str())).collect();
    for producer in &mut edge.producers {
        let bounds = producer
            .key
            .iter()
            .skip(producer.bounds)
            .take(2)
            .zip(BOUNDS)
            .map(|(field, name)| Field { name: name.to_owned(), ..field.clone() });
        let key: Vec<Field> =
            bounds.chain(group.iter().map(|column| input.fields[*column].clone())).chain([rank.clone()]).collect();
        (producer.state, producer.key, producer.bounds, producer.routes) = (fingerprint, key, 0, Vec::new());
    }
    let facts = Facts {
        reads: [by.tree.columns(), group.clone()].concat(),
        state: Some(State { fingerprint, start: EmptyStart::IfNothingIsLost }),
        history: History::None,
        waits: true,
        deadline: None,
        keyed_by: Some(group.iter().copied().chain(BOUNDS.iter().filter_map(|bound| input.position(bound))).collect()),
        takes_first: false,
        makes_rows: true,
    };
    let top = weir_plan::TopN { by, descending: options.order == Order::Desc, n: options.n as usize, group };
    Some(builder.add_whole(inflow, Planned::new(Operator::TopN(top), edge, facts)))
}

/// Plans the node as a rank. This is for windows that were planned as a query, as those over changing rows are.
fn as_rank(options: &TopN, builder: &mut Builder<'_>, inflow: Inflow) -> Option<Ports> {
    let input = &inflow.edge;
    let ties: Vec<String> =
        input.select(&input.those(|field| field.in_key && field.is_named())).into_iter().map(|it| it.name).collect();
    let mut query = Query::of(builder, inflow);
    let key = query.key(builder, &[&BOUNDS.map(str::to_owned)[..], &options.key].concat())?;
    let by = query.parse(&options.by).and_then(|expr| query.binder.column(&expr, &mut query.level));
    let by = SortKey {
        value: builder.check_option("by", by)?,
        descending: options.order == Order::Desc,
        nulls_first: false,
    };
    let order = [by].into_iter().chain(query.key(builder, &ties)?.into_iter().map(SortKey::ascending)).collect();
    query.keep_first(builder, (key, order), Numbering::RowNumber, options.n, Some(RANK))?;
    query.lower(builder, None).map(main_port)
}

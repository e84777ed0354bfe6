//! Tells each vertex what the vertices after it need, and checks the groupings that users ask for.

use std::collections::HashSet;

use weir_model::{message::message, problem::Problem};
use weir_plan::{Changes, Fingerprint, Grouping, Operator, Plan, Port, Producer, Vertex};

pub fn look_downstream(plan: &mut Plan) {
    // For each port, the fingerprints of the columns that are read after it.
    let mut needs: Vec<Vec<HashSet<Fingerprint>>> =
        plan.vertices.iter().map(|vertex| vec![HashSet::new(); vertex.ports.len()]).collect();
    for at in (0..plan.vertices.len()).rev() {
        let (earlier, [vertex, ..]) = plan.vertices.split_at_mut(at) else { continue };
        let live = |(port, needs): (&Port, &HashSet<Fingerprint>)| {
            port.edge.fields.iter().map(|field| needs.contains(&field.fingerprint)).collect()
        };
        vertex.downstream.live = vertex.ports.iter().zip(&needs[at]).map(live).collect();
        plan.problems.extend(check_grouping(vertex).map(|problem| problem.node(&vertex.node).option("grouping")));
        let Some(input) = &vertex.input else { continue };
        let grouped = if let Some(Grouping::Fields(columns)) = &vertex.grouping { &columns[..] } else { &[] };
        let is_needed = |column: usize| {
            vertex.operator.has_sides()
                || vertex.facts.reads.contains(&column)
                || grouped.contains(&column)
                || needs[at].iter().any(|needs| needs.contains(&input.fields[column].fingerprint))
        };
        let needed: Vec<bool> = (0..input.fields.len()).map(is_needed).collect();
        for (side, input) in vertex.inputs.iter().enumerate() {
            let (upstream, port) = (&mut earlier[input.port.vertex], input.port.port);
            let columns = input.columns.iter().zip(&needed).filter(|(_, needed)| **needed);
            needs[input.port.vertex][port]
                .extend(columns.map(|(column, _)| upstream.ports[port].edge.fields[*column].fingerprint));
            upstream.downstream.order_matters |= vertex.needs_ordered_input();
            upstream.downstream.change_times_matter |= match vertex.operator {
                Operator::AsOfJoin(_) => side == 1,
                _ => vertex.downstream.change_times_matter && !vertex.facts.makes_rows,
            };
            if upstream.makes_rows_on(port) {
                continue;
            }
            upstream.downstream.passes_order_on |= vertex.needs_ordered_input();
            for deadline in vertex.facts.deadline.iter().chain(&vertex.downstream.deadlines) {
                let deadlines = &mut upstream.downstream.deadlines;
                deadlines.extend((!deadlines.contains(deadline)).then(|| deadline.clone()));
            }
        }
    }
}

fn check_grouping(vertex: &Vertex) -> Option<Problem> {
    let (grouping, input) = (vertex.grouping.as_ref()?, vertex.input.as_ref()?);
    let within =
        |key: &[usize]| matches!(grouping, Grouping::Fields(fields) if fields.iter().all(|field| key.contains(field)));
    let result_key =
        |producer: &Producer| producer.key.iter().filter_map(|field| input.position(&field.name)).collect::<Vec<_>>();
    let could_overtake = match input.changes {
        Changes::Appended => false,
        Changes::Upserts => !input.producers.iter().all(|producer| within(&result_key(producer))),
        Changes::Weighted => *grouping == Grouping::Shuffle,
        Changes::Versions => !within(&input.key().unwrap_or_default()),
    };
    let why = match &vertex.facts.keyed_by {
        Some(key) if !within(key) => message!("grouping-beyond-key"),
        _ if could_overtake => message!("correction-could-overtake"),
        _ if *grouping == Grouping::Shuffle && vertex.downstream.passes_order_on => {
            message!("downstream-needs-order")
        }
        _ => return None,
    };
    Some(Problem::new(message!("grouping-changes-result", why), message!("leave-to-planner")))
}

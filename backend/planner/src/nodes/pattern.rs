//! `pattern`: a sequence of rows under one key, or the lack of one. It is `match_recognize` in simpler words.

use weir_model::{
    message::message,
    problem::Problem,
    topology::{Pattern, PatternStep},
    units::Interval,
};
use weir_plan::{EVENT_TIME, Instruction, Resume, SortKey};

use super::{Query, finish};
use crate::{
    builder::{Builder, Ports, main_port},
    graph::is_label,
    sql::{parse_expression, pattern::MAX_INSTRUCTIONS},
};

pub fn plan(options: &Pattern, builder: &mut Builder<'_>) -> Option<Ports> {
    let inflow = builder.inflow()?;
    let query = Query::of(builder, inflow);
    builder.refuse_if(options.within == Interval(0), "within", message!("is-zero"), message!("make-longer"));
    let (key, scope) = (query.key(builder, &options.key)?, query.scope().clone());
    let no_time = |_| Problem::new(message!("rows-without-time"), message!("move-pattern-earlier"));
    let time = builder.check_option("input", scope.get(EVENT_TIME).map_err(no_time))?;
    let steps: Vec<&PatternStep> = options.steps.values().collect();
    let program = builder.check_option("steps", compile(&steps, options.consecutive))?;

    let Query { mut binder, level } = query;
    let mut matching =
        binder.matching(level.table, key, vec![SortKey::ascending(time)], options.steps.keys().cloned().collect());
    for (variable, (name, step)) in options.steps.iter().enumerate() {
        let option = format!("steps.{name}");
        builder.refuse_if(!is_label(name), &option, message!("step-name-invalid"), message!("use-word-signs"));
        let defined =
            parse_expression(&step.condition.0, &scope).and_then(|it| binder.define(&mut matching, variable, &it));
        builder.check_option(&format!("{option}.where"), defined);
    }
    for (name, sql) in &options.measures {
        let measured = parse_expression(&sql.0, &scope).and_then(|it| binder.measure(&mut matching, name, &it));
        builder.check_option(&format!("measures.{name}"), measured);
    }
    let table = binder.matches(matching, program, Some(options.within.0), Resume::PastLastRow);
    finish(builder, binder, table, None).map(main_port)
}

/// Compiles the steps to a program. Unless rows must be `consecutive`,
/// each step skips rows until one meets its condition.
fn compile(steps: &[&PatternStep], consecutive: bool) -> Result<Vec<Instruction>, Problem> {
    if steps.first().is_none_or(|first| first.absent || first.times.least == 0) {
        return Err(Problem::new(message!("pattern-first-step-optional"), message!("write-first-step")));
    }
    let (mut program, mut absent) = (Vec::new(), Vec::new());
    for (variable, step) in steps.iter().enumerate() {
        if step.absent {
            absent.push(variable);
            continue;
        }
        let (least, rounds) = (step.times.least as usize, step.times.most.unwrap_or(step.times.least + 1) as usize);
        if program.len() + 5 * rounds > MAX_INSTRUCTIONS {
            return Err(Problem::new(message!("steps-repeat-too-often"), message!("write-open-repetition")));
        }
        if consecutive && !absent.is_empty() {
            return Err(Problem::new(message!("absent-between-consecutive"), message!("remove-one-of-two")));
        }
        let mut forks = Vec::new();
        for round in 0..rounds {
            let mut unless = if round == 0 { absent.clone() } else { Vec::new() };
            if round >= least {
                forks.push(program.len());
                program.push(Instruction::Jump(0));
                // The search for an optional row stops at a row that meets the next step.
                unless.extend((variable + 1..steps.len()).take(1));
            }
            if !(consecutive || program.is_empty()) {
                skip_until(&mut program, [unless, vec![variable]].concat());
            }
            program.push(Instruction::Take(variable));
        }
        program.extend(forks.last().filter(|_| step.times.most.is_none()).map(|fork| Instruction::Jump(*fork)));
        let end = program.len();
        forks.into_iter().for_each(|fork| program[fork] = Instruction::Fork(fork + 1, end));
        absent.retain(|_| least == 0);
    }
    if steps.last().is_some_and(|last| last.absent) {
        skip_until(&mut program, absent);
        program.push(Instruction::Deadline);
    }
    Ok(program)
}

/// Passes over rows until what follows matches, but never over one that meets any of these steps.
fn skip_until(program: &mut Vec<Instruction>, steps: Vec<usize>) {
    let start = program.len();
    program.extend([Instruction::Fork(start + 3, start + 1), Instruction::Skip(steps), Instruction::Jump(start)]);
}

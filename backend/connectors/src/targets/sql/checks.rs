//! Whether a table can take a mapping's rows, each in a row of its own.

use std::collections::BTreeSet;

use weir_model::problem::Problem;

use crate::{stores::sql::SqlTable, targets::Shape};

pub fn fit(shape: &Shape, table: &SqlTable) -> Vec<Problem> {
    let (mut problems, mut written) = (Vec::new(), Vec::new());
    for (place, column) in shape.columns.iter().enumerate() {
        let option = if shape.key.contains(&place) { "key".to_owned() } else { format!("columns.{}", column.name) };
        match table.column(&column.name).map(|found| found.about.name.as_str()) {
            Ok(name) if written.contains(&name) => {
                problems.push(
                    Problem::new(format!("the column `{name}` is written twice"), "leave one out").option(option),
                );
            }
            Ok(name) => written.push(name),
            Err(mut problem) => {
                problem.remedy.push_str(" (or add it to the table, or list only the table's columns in `columns`)");
                problems.push(problem.option(option));
            }
        }
    }
    if !problems.is_empty() {
        return problems;
    }
    let needed = table.columns.iter().map(|column| &column.about).filter(|about| !about.nullable && !about.has_default);
    for column in needed.filter(|column| shape.settled && !written.contains(&column.name.as_str())) {
        let message = format!("the table needs a value for `{}`", column.name);
        problems.push(Problem::new(message, "add it to `columns`, or give it a default").option("columns"));
    }
    if !shape.key.is_empty() {
        problems.extend(fit_key(&shape.key.iter().map(|place| written[*place]).collect(), &written, table));
    }
    problems
}

/// The key has to be a unique index, and no other may find a conflict where the key finds none: MySQL
/// would overwrite the row of another key.
fn fit_key(key: &BTreeSet<&str>, written: &[&str], table: &SqlTable) -> Option<Problem> {
    let indexes: Vec<BTreeSet<&str>> =
        table.unique.iter().map(|index| index.iter().map(String::as_str).collect()).collect();
    let show = |index: &BTreeSet<&str>| format!("({})", Vec::from_iter(index.iter().copied()).join(", "));
    if !indexes.contains(key) {
        let remedy = match indexes.first() {
            Some(index) => format!("create one, or use the key {}", show(index)),
            None => "create one, or leave out `key` to append rows".to_owned(),
        };
        return Some(Problem::new(format!("the table has no unique index on {}", show(key)), remedy).option("key"));
    }
    let left_to_the_table = |name: &&str| !written.contains(name) && table.column(name).is_ok();
    let rival = indexes.iter().find(|index| !index.is_superset(key) && !index.iter().all(left_to_the_table))?;
    let message = format!("the table has a second unique index, on {}, in which two keys could meet", show(rival));
    Some(Problem::new(message, "drop that index, or leave its columns out of the mapping").option("key"))
}

//! Which task of the next stage gets a row.

#[derive(Debug, Clone, PartialEq)]
pub enum Route {
    /// The owner of the key in these columns.
    Key(Vec<usize>),
    /// The same for the rows of a change feed, but a truncate goes to every task.
    Changes(Vec<usize>),
    /// The owner of the block of neighbouring integers that this column's value lies in.
    Block(usize),
    /// The owner of a result's key.
    ResultKey,
    /// The owner of a result's window.
    Window,
    /// One for each partition, which keeps the order of its rows.
    Partition,
    /// Each in turn, a batch at a time.
    Spread,
}

//! Expressions against real databases, and against their limits.

mod databases;
mod limits;
mod released;
mod rows;

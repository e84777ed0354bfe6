//! The engine, through `weir run`.

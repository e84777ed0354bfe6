//! Lookups, on real stores.

//! Sink mappings and connections, on real stores.

//! The mapping document.

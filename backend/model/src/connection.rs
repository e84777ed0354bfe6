//! The connection document.

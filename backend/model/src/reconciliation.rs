//! The reconciliation document.

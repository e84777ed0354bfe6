//! Reconciliation, replay, metrics and alerts.

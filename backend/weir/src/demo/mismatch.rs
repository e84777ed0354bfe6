//! A mismatch for the demo, ready to repair.

use std::ops::Range;

use anyhow::Result;
use weir_control::Control;
use weir_model::time::Millis;

/// Called once, when the demo is first set up: its topologies run, and `history` has been sent.
pub async fn stage(_control: &Control, _history: Range<Millis>) -> Result<()> {
    Ok(())
}

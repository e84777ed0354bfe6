//! Waiting for a condition, with a deadline that only a real failure reaches.

use std::{fmt::Debug, time::Duration};

use tokio::time::{Instant, sleep};

/// Generous, because tests share a small machine.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// What a check may answer: `bool`, `Option`, or a `Result` whose last error explains a failure.
pub trait Outcome {
    type Value;

    fn into_result(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();

    fn into_result(self) -> Result<(), String> {
        self.then_some(()).into_result()
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: std::fmt::Display> Outcome for Result<T, E> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.map_err(|error| error.to_string())
    }
}

/// Repeats `check` until it holds, and gives what it found.
pub async fn eventually<O: Outcome>(what: &str, check: impl AsyncFnMut() -> O) -> O::Value {
    eventually_within(DEADLINE, what, check).await
}

pub async fn eventually_within<O: Outcome>(limit: Duration, what: &str, mut check: impl AsyncFnMut() -> O) -> O::Value {
    let start = Instant::now();
    loop {
        match check().await.into_result() {
            Ok(value) => return value,
            Err(last) => assert!(start.elapsed() < limit, "gave up after {limit:?} waiting for {what}\n{last:.4000}"),
        }
        sleep((start.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_secs(1))).await;
    }
}

/// Repeats `read` until it gives `expected`.
pub async fn eventually_eq<T: PartialEq<E> + Debug, E: Debug>(
    what: &str,
    expected: E,
    mut read: impl AsyncFnMut() -> T,
) {
    eventually(what, async || match read().await {
        found if found == expected => Ok(()),
        found => Err(format!("expected: {:.1900}\n   found: {:.1900}", format!("{expected:?}"), format!("{found:?}"))),
    })
    .await;
}

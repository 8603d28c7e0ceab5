//! Ways to use up the host.

use std::hint::black_box;

use hodei_plugin_sdk::{Error, Pod, Result, Value, json, warn};
use serde::Deserialize;

const NOTE: &str = "metadata.annotations[note]";

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Abuse {
    Loop,
    Memory,
    Stack,
    Panic(String),
    /// Logs this many lines.
    Flood(usize),
    /// Writes a text of this many bytes.
    Huge(usize),
    /// Writes a value nested this deep.
    Deep(usize),
    /// Writes this many annotations of this many bytes each.
    Many(usize, usize),
}

/// Uses no memory of its own, so that the engine's stack runs out first.
#[inline(never)]
fn recurse(depth: u64) -> u64 {
    if depth == 0 { 1 } else { recurse(depth - 1).rotate_left(3) ^ recurse(depth / 2) }
}

impl Abuse {
    pub fn commit(self, pod: Option<&Pod>) -> Result {
        let pod = pod.ok_or_else(|| Error::fail("there is no pod"));
        match self {
            Self::Loop => loop {
                black_box(());
            },
            Self::Memory => loop {
                black_box(Vec::<u8>::with_capacity(1 << 20).leak());
            },
            Self::Stack => _ = black_box(recurse(black_box(u64::MAX))),
            Self::Panic(message) => panic!("{message}"),
            Self::Flood(lines) => (0..lines).for_each(|line| warn!("flood {line}")),
            Self::Huge(bytes) => pod?.set(NOTE, "x".repeat(bytes))?,
            Self::Deep(depth) => pod?.set(
                "spec.affinity",
                (0..depth).fold(json!(1), |inner, _| Value::from_iter([("a", inner)])),
            )?,
            Self::Many(count, bytes) => {
                let pod = pod?;
                (0..count)
                    .try_for_each(|i| pod.set(&format!("metadata.annotations[n{i}]"), "x".repeat(bytes)))?;
            }
        }
        Ok(())
    }
}

//! Remembers the API server's answers for a short while, and bounds how many new questions it is asked.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use hodei_k8s_core::value::Digest;
use tokio::{sync::Mutex as AsyncMutex, time::Instant};

use crate::problem::Problem;

/// How long a yes is gone by, and a no.
const YES: Duration = Duration::from_secs(10);
const NO: Duration = Duration::from_secs(1);
const MAX_ANSWERS: u64 = 50_000;
/// Questions a second that never had a yes. A flood of those doesn't lock known callers out.
const STRANGERS: NonZeroU32 = NonZeroU32::new(100).unwrap();

struct Answer<T> {
    value: T,
    until: Instant,
    is_yes: bool,
}

type Entry<T> = Arc<AsyncMutex<Option<Answer<T>>>>;

pub(super) struct ReviewCache<T> {
    entries: moka::sync::Cache<Digest, Entry<T>>,
    strangers: DefaultDirectRateLimiter,
}

impl<T: Clone + Send + 'static> ReviewCache<T> {
    pub fn new() -> Self {
        // An answer outlives its time, since it tells a known caller from a stranger.
        let entries = moka::sync::Cache::builder().max_capacity(MAX_ANSWERS).time_to_idle(YES * 60).build();
        Self { entries, strangers: RateLimiter::direct(Quota::per_second(STRANGERS)) }
    }

    /// Callers with the same question wait for one answer.
    pub async fn get(
        &self,
        question: Digest,
        ask: impl Future<Output = Result<T, Problem>>,
        is_yes: fn(&T) -> bool,
    ) -> Result<T, Problem> {
        self.get_for_at_least(Duration::ZERO, question, ask, is_yes).await
    }

    /// The same for an answer that is too costly to be asked for more than once in `time`.
    pub async fn get_for_at_least(
        &self,
        time: Duration,
        question: Digest,
        ask: impl Future<Output = Result<T, Problem>>,
        is_yes: fn(&T) -> bool,
    ) -> Result<T, Problem> {
        let entry = self.entries.get_with(question, Entry::default);
        let mut answer = entry.lock().await;
        if let Some(answer) = answer.as_ref().filter(|answer| Instant::now() < answer.until) {
            return Ok(answer.value.clone());
        }
        if !answer.as_ref().is_some_and(|answer| answer.is_yes) && self.strangers.check().is_err() {
            return Err(Problem::overloaded("too many new tokens and rights are being checked: try again"));
        }
        let value = ask.await?;
        *answer = Some(Answer {
            value: value.clone(),
            until: Instant::now() + time.max(if is_yes(&value) { YES } else { NO }),
            is_yes: is_yes(&value),
        });
        Ok(value)
    }
}

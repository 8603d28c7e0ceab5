use std::{cell::Cell, time::Duration};

use hodei_k8s_core::value::Digest;
use tokio::time::{advance, sleep};

use super::ReviewCache;
use crate::problem::Problem;

/// Asks through the cache, and counts the `reviews` that reach the API server.
async fn ask(
    cache: &ReviewCache<bool>,
    question: &str,
    answer: bool,
    reviews: &Cell<u32>,
) -> Result<bool, Problem> {
    let review = async {
        reviews.set(reviews.get() + 1);
        sleep(Duration::from_millis(5)).await;
        Ok(answer)
    };
    cache.get(Digest::of(question), review, |is_allowed| *is_allowed).await
}

#[tokio::test(start_paused = true)]
async fn a_yes_lasts_ten_seconds_and_a_no_one() {
    for (first, lasts) in [(true, 10_000), (false, 1000)] {
        let (cache, reviews) = (ReviewCache::new(), Cell::new(0));
        assert_eq!(ask(&cache, "q", first, &reviews).await.ok(), Some(first));
        advance(Duration::from_millis(lasts - 1)).await;
        assert_eq!(ask(&cache, "q", !first, &reviews).await.ok(), Some(first));
        advance(Duration::from_millis(1)).await;
        assert_eq!((ask(&cache, "q", !first, &reviews).await.ok(), reviews.get()), (Some(!first), 2));
    }
}

#[tokio::test(start_paused = true)]
async fn callers_with_one_question_share_one_review_and_an_error_is_not_kept() {
    let (cache, reviews) = (ReviewCache::new(), Cell::new(0));
    assert!(cache.get(Digest::of("q"), async { Err(Problem::overloaded("down")) }, |_| true).await.is_err());
    let answers = futures::future::join_all((0..20).map(|_| ask(&cache, "q", true, &reviews))).await;
    assert!(answers.iter().all(|answer| matches!(answer, Ok(true))) && reviews.get() == 1);
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_strangers_is_refused_and_locks_no_known_caller_out() {
    let (cache, reviews) = (ReviewCache::new(), Cell::new(0));
    assert!(ask(&cache, "known", true, &reviews).await.is_ok());
    let mut stranger = 0;
    while ask(&cache, &stranger.to_string(), false, &reviews).await.is_ok() {
        stranger += 1;
        assert!(stranger < 10_000);
    }
    assert_eq!(ask(&cache, "known", false, &reviews).await.ok(), Some(true));
    advance(Duration::from_secs(10)).await;
    assert_eq!(ask(&cache, "known", false, &reviews).await.ok(), Some(false));
}

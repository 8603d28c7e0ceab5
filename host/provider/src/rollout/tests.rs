use std::{sync::Arc, time::Duration};

use hodei_k8s_core::{
    config::{Rollout, RolloutMode},
    rollout::{Baseline, JobEvent, Verdict},
    value::Digest,
};
use tokio::{sync::Notify, time::timeout};

use super::{canary::Evaluation, *};
use crate::testing::name;

/// A canary of the tenant `acme`, which is promoted after two good jobs and rolled back after three failures.
fn canary(enabled: bool) -> (Evaluation, Arc<RolloutJudge>) {
    let (mut plan, judge) =
        (Rollout::new(RolloutMode::Canary), Arc::new(RolloutJudge { notify: Notify::new(), enabled }));
    plan.promote_after = 2.try_into().ok();
    let (tally, comparison) = Default::default();
    let progress = Progress { revision: "new".into(), document: Digest::of(""), tally, comparison };
    (Evaluation::new(plan, progress, judge.clone()), judge)
}

fn run_jobs(canary: &Evaluation, count: usize, tenant: &str, ending: &JobEvent) {
    for event in [&JobEvent::Began, ending].repeat(count) {
        canary.count_job(&name(tenant), event, &Baseline::default(), Some(&name("acme")));
    }
}

async fn is_notified(judge: &RolloutJudge) -> bool {
    timeout(Duration::from_hours(1), judge.notify.notified()).await.is_ok()
}

#[tokio::test(start_paused = true)]
async fn a_verdict_takes_effect_at_once_is_acted_on_once_and_stays() {
    let (canary, judge) = canary(true);
    run_jobs(&canary, 1, "acme", &JobEvent::Proved);
    assert!(canary.is_open() && !is_notified(&judge).await);
    run_jobs(&canary, 1, "acme", &JobEvent::Proved);
    assert!(canary.is_promoted() && is_notified(&judge).await);
    (0..5).for_each(|_| canary.count_failure("too late"));
    assert_eq!([canary.take_verdict(), canary.take_verdict()], [Some(Verdict::Promote), None]);
}

#[test]
fn only_the_owner_s_failing_jobs_roll_a_canary_back() {
    let ((canary, _), failed) = (canary(true), JobEvent::Failed("exit code 1".into()));
    run_jobs(&canary, 20, "child", &failed);
    assert!(canary.is_open());
    run_jobs(&canary, 3, "acme", &failed);
    assert!(matches!(canary.take_verdict(), Some(Verdict::RollBack(why)) if why.contains("exit code 1")));
}

#[tokio::test(start_paused = true)]
async fn a_command_gives_no_verdict() {
    let (canary, judge) = canary(false);
    (0..5).for_each(|_| canary.count_failure("it traps"));
    assert!(canary.is_open() && !is_notified(&judge).await);
}

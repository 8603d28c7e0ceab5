use super::*;
use crate::testing::assert_has;

const STILL: &str = "consolidationPolicy: WhenEmpty";

#[test]
fn a_pool_fills_up_to_its_warm_count_within_its_maximum() {
    let mut stage = Stage::new("warm: 3, max: 4");
    assert_eq!((stage.step(), stage.step()), ("Create, Create, Create".into(), String::new()));
    stage.members.iter_mut().for_each(|member| member.phase = Phase::Busy);
    assert_eq!(stage.step(), "Create");
}

#[test]
fn a_worker_is_evicted_only_once_its_replacement_is_ready() {
    let mut stage = Stage::new("warm: 2").idle(2, "a").drifted();
    assert_eq!(stage.step(), "Drain 0 Drifted, Create");
    assert_eq!(stage.step(), "");
    assert_has(stage.holds(), "its replacement isn't ready");
    assert_has(stage.holds(), "budgets[0] allows 1 at a time");
    stage.register(id(2));
    assert_eq!(stage.step(), "Evict 0");
    assert_eq!(stage.step(), "", "a pod that is going still uses the budget");
    stage.members.remove(0);
    assert_eq!(stage.step(), "Drain 1 Drifted, Create");
}

#[test]
fn the_old_worker_stays_if_its_replacement_fails() {
    let mut stage = Stage::new("warm: 1").idle(1, "a").drifted();
    stage.step();
    stage.members.pop();
    stage.backoff = Some(StartBackoff::after(None, "ImageInvalid", stage.now));
    assert_eq!((stage.step(), stage.step()), ("Restore 0".into(), String::new()));
    assert_has(stage.holds(), "ImageInvalid");
    stage.now += Duration::from_secs(2);
    assert_eq!(stage.step(), "Drain 0 Drifted, Create");
}

#[test]
fn expiry_comes_before_drift() {
    let stage = Stage::new("warm: 1, disruption: {expireAfter: 1h}").idle(1, "a").drifted();
    assert_eq!((stage.drains(Cause::Expired), stage.drains(Cause::Drifted)), (1, 0));
}

#[test]
fn a_job_is_waited_for_without_limit_unless_there_is_a_grace() {
    for (grace, end) in [("", ""), ("grace: 10m", "Evict 0")] {
        let mut stage = Stage::new(&format!("reuse: true, disruption: {{{grace}}}")).idle(1, "a").drifted();
        stage.members[0].phase = Phase::Busy;
        assert_eq!(stage.step(), "Drain 0 Drifted");
        stage.now += Duration::from_secs(599);
        assert_eq!((stage.step(), stage.holds()), (String::new(), "its job".into()));
        stage.now += Duration::from_hours(1);
        assert_eq!(stage.step(), end);
    }
}

#[test]
fn interruption_is_outside_budgets_and_spares_a_job() {
    let mut stage = Stage::new("warm: 2, disruption: {grace: 1s, budgets: [{workers: 0}]}").idle(3, "a");
    (stage.members[0].is_protected, stage.members[2].phase) = (true, Phase::Busy);
    stage.nodes[0] = info("a", 100, json!({"taints": [{"key": "karpenter.sh/disrupted"}]}));
    assert_eq!(stage.step(), "Drain 0 Interrupted, Drain 1 Interrupted, Create, Create");
    stage.now += Duration::from_mins(5);
    stage.register(id(3));
    assert_eq!(stage.step(), "Evict 0");
    stage.nodes[0] = info("a", 100, json!({}));
    assert_eq!(stage.step(), "Restore 1");
}

#[test]
fn a_worker_comes_back_only_if_its_replacement_has_left_it_room() {
    for (max, next) in [(2, "Restore 0"), (1, "")] {
        let mut stage = Stage::new(&format!("warm: 1, max: {max}")).idle(1, "a").drifted();
        assert_eq!(stage.step(), "Drain 0 Drifted, Create");
        stage.members[0].drifted = Some(Vec::new());
        assert_eq!(stage.step(), next);
        stage.register(id(1));
        assert_eq!(stage.step() == "Evict 0", max == 1);
    }
}

#[test]
fn a_worker_may_opt_out() {
    let mut stage = Stage::new("warm: 1").idle(1, "a").drifted();
    stage.members[0].is_protected = true;
    assert_eq!((stage.step(), stage.holds()), (String::new(), "it has opted out of disruption".into()));
}

#[test]
fn surplus_goes_from_the_emptiest_node_first() {
    let mut stage = Stage::new(&format!("warm: 2, disruption: {{{STILL}}}")).idle(2, "a").idle(1, "b");
    assert_eq!((stage.step(), stage.step()), ("Drain 2 Empty".into(), "Evict 2".into()));
}

fn scattered(settings: &str) -> Stage {
    Stage::new(&format!("warm: 5, disruption: {{budgets: [], {settings}}}")).idle(3, "a").idle(2, "b")
}

#[test]
fn workers_move_together_off_a_node_that_is_then_empty() {
    let moves = "Drain 3 Underutilized, Drain 4 Underutilized, Create on a, Create on a";
    assert_eq!(scattered("").step(), moves);
    assert_eq!(scattered(STILL).step(), "");
    assert_eq!(scattered("consolidateAfter: 2h").step(), "");
}

#[test]
fn nothing_moves_unless_all_of_it_fits_and_the_node_is_then_empty() {
    let changes: [fn(&mut Stage); 5] = [
        |stage| stage.nodes[0] = info("a", 4, json!({})),
        |stage| stage.nodes[0] = info("a", 100, json!({"taints": [{"key": "k", "effect": "NoSchedule"}]})),
        |stage| {
            stage.needs =
                NodeRequirements::of(&pod(json!({"nodeSelector": {"name": "c"}})), &Default::default())
        },
        |stage| {
            stage.needs =
                NodeRequirements::of(&pod(json!({"topologySpreadConstraints": [{}]})), &Default::default())
        },
        |stage| stage.members[4].is_protected = true,
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let mut stage = scattered("");
        change(&mut stage);
        assert_eq!(stage.step(), "", "change {index}");
    }
    let mut stage = scattered("");
    stage
        .other_pods
        .insert("b".into(), OtherPods::of(&[pod(json!({}))], &"main".parse().unwrap(), &Default::default()));
    assert_has(stage.step(), "Create on b, Create on b, Create on b");
}

#[test]
fn a_worker_moves_to_a_node_that_it_now_prefers() {
    let mut stage = Stage::new("warm: 1").idle(1, "a");
    let rule = json!({"matchExpressions": [{"key": "name", "operator": "In", "values": ["b"]}]});
    let preference_score =
        json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": rule}]});
    stage.needs = NodeRequirements::of(
        &pod(json!({"affinity": {"nodeAffinity": preference_score}})),
        &Default::default(),
    );
    assert_eq!(stage.step(), "Drain 0 Underutilized, Create on b");
    stage.members[1].is_unschedulable = true;
    stage.now += Duration::from_secs(30);
    assert_eq!(stage.step(), "Abandon 1 Underutilized, Restore 0");
    stage.other_pods.insert("b".into(), OtherPods::FULL);
    assert_eq!(stage.step(), "");
}

#[test]
fn a_failing_pool_pauses_ever_longer_and_then_tries_with_one() {
    let (mut stage, mut pauses) = (Stage::new("warm: 5"), Vec::new());
    for _ in 0..10 {
        let backoff = StartBackoff::after(stage.backoff.as_ref(), "no", stage.now);
        pauses.push(backoff.until.duration_since(stage.now).as_secs());
        let until = stage.backoff.insert(backoff).until;
        assert_eq!(stage.step(), "");
        stage.now = until;
        assert_eq!(stage.step(), "Create");
        stage.members.clear();
    }
    assert_eq!(pauses, [2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);
}

#[test]
fn a_pool_that_is_frozen_loses_no_worker_to_drift() {
    let mut stage = Stage::new("warm: 1").idle(1, "a").drifted();
    stage.step();
    let actions = plan(&PlanInput { members: stage.members, ..PlanInput::default() }).actions;
    assert!(matches!(actions[..], [Action::Restore(..)]), "{actions:?}");
}

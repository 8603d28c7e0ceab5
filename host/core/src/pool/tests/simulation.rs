//! A pool through thousands of random steps, in which writes are lost and starts fail.

use fastrand::Rng;

use super::*;

const WARM: usize = 12;
const GRACE: Duration = Duration::from_mins(5);
const NODES: [&str; 3] = ["a", "b", "c"];

struct Run {
    stage: Stage,
    random: Rng,
    /// How often each kind of thing was done, so that no check passes for want of a case.
    seen: BTreeMap<String, usize>,
}

impl Run {
    fn pick(&mut self, is_open: impl Fn(&Member) -> bool) -> Option<WorkerId> {
        let open: Vec<_> = self.stage.members.iter().filter(|member| is_open(member)).map(|m| m.id).collect();
        self.random.choice(open)
    }

    /// What the control plane, the operator and the nodes do.
    fn disturb(&mut self) -> Option<()> {
        let now = self.stage.now;
        match self.random.u8(..100) {
            ..12 => {
                let id = self.pick(|member| member.is_warm(now))?;
                self.stage.member(id).phase = Phase::Busy;
            }
            12..24 => {
                let id = self.pick(|member| member.phase == Phase::Busy)?;
                self.stage.register(id);
            }
            24..27 => {
                let id = self.pick(|member| member.phase == Phase::Starting)?;
                self.stage.members.retain(|member| member.id != id);
                self.stage.backoff = Some(StartBackoff::after(self.stage.backoff.as_ref(), "it failed", now));
            }
            27 if self.random.bool() => {
                self.stage.members.iter_mut().for_each(|member| member.drifted = Some(vec!["image".into()]));
            }
            28 => {
                let at = self.random.usize(..2);
                self.stage.nodes[at] = info(NODES[at], 100, json!({"unschedulable": self.random.bool()}));
            }
            _ => {}
        }
        Some(())
    }

    /// Pods start and stop.
    fn progress(&mut self) {
        self.stage.now += Duration::from_secs(self.random.u64(1..20));
        self.stage.members.retain(|member| member.phase != Phase::Going || self.random.bool());
        if let Some(id) = self.pick(|member| member.phase == Phase::Starting) {
            self.stage.register(id);
            self.stage.backoff.iter_mut().for_each(|backoff| backoff.is_over = true);
        }
        let now = self.stage.now;
        self.stage.backoff.take_if(|backoff| backoff.is_forgotten(now));
    }

    fn check(&mut self, action: &Action) {
        let members = &self.stage.members;
        let find = |id: &WorkerId| members.iter().find(|member| member.id == *id).unwrap();
        let kind = match action {
            Action::Drain(_, drain) if drain.cause != Cause::Interrupted => {
                let in_service = || members.iter().filter(|member| member.phase != Phase::Starting);
                let going = in_service().filter(|m| m.drain.is_some() || m.phase == Phase::Going).count();
                let share = in_service().count().div_ceil(4);
                let budget = if drain.cause == Cause::Drifted { share.min(2) } else { share };
                assert!(going < budget, "{going} are going, and {action:?} passes {budget}");
                drain.cause.to_string()
            }
            Action::Evict(id) if find(id).phase == Phase::Busy => {
                let drain = find(id).drain.as_ref().unwrap();
                assert!(drain.cause != Cause::Interrupted && drain.since + GRACE <= self.stage.now);
                "a job's end".into()
            }
            Action::Evict(id) if find(id).drain.as_ref().unwrap().cause != Cause::Empty => {
                // What claims have taken meanwhile is not the replacement's doing.
                let is_heir = |new: &Member| new.replaces == Some(*id) && new.phase != Phase::Starting;
                let others = members.iter().filter(|member| member.is_warm(self.stage.now)).count();
                assert!(others >= WARM || members.iter().any(is_heir), "{action:?} leaves {others}");
                "a replacement".into()
            }
            Action::Abandon(id, _) => return assert_eq!(find(id).phase, Phase::Starting),
            Action::Restore(..) => "a restoration".into(),
            _ => return,
        };
        *self.seen.entry(kind).or_default() += 1;
    }

    /// Says whether there was anything to do.
    fn act(&mut self) -> bool {
        let actions = self.stage.plan().actions;
        for action in &actions {
            if self.random.u8(..10) > 0 {
                self.check(action);
                let open = self.stage.nodes.iter().filter(|info| info.departure.is_none());
                let node = self.random.choice(open.map(|info| info.name.clone()).collect::<Vec<_>>());
                self.stage.apply(action.clone(), &node.unwrap());
            }
        }
        !actions.is_empty()
    }
}

#[test]
fn a_pool_keeps_its_promises_and_settles() {
    let mut seen = BTreeMap::new();
    for seed in 0..6 {
        let stage = Stage::new(&format!(
            "warm: {WARM}, max: 500, reuse: true, disruption: {{expireAfter: 40m, grace: 5m,
             budgets: [{{workers: 25%}}, {{workers: 2, reasons: [Drifted]}}]}}"
        ));
        let mut run = Run { stage, random: Rng::with_seed(seed), seen };
        for _ in 0..3000 {
            run.disturb();
            run.progress();
            run.act();
        }
        run.stage.pool.disruption.expire_after = Duration::from_hours(10_000);
        while let Some(id) = run.pick(|member| member.phase == Phase::Busy) {
            run.stage.register(id);
        }
        let acted: Vec<_> = (0..600).map(|_| (run.progress(), run.act()).1).collect();
        assert!(!acted[400..].contains(&true), "seed {seed} never settles");
        let is_fine = |member: &Member| member.is_warm(run.stage.now) && member.drifted == Some(Vec::new());
        assert!(run.stage.members.len() == WARM && run.stage.members.iter().all(is_fine), "seed {seed}");
        seen = run.seen;
    }
    assert!(seen.len() == 7 && seen.values().all(|count| *count >= 5), "{seen:?}");
}

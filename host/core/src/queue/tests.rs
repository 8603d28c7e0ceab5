use std::time::Duration;

use serde_json::json;

use super::*;
use crate::{tenant::Forest, testing::configuration};

/// A queue and a ledger, with a clock in minutes. Smaller jobs may overtake for ten.
struct Site {
    forest: Forest,
    queue: QuotaQueue,
    ledger: Ledger,
    now: Timestamp,
    /// Each job's tenant, cores and time of arrival.
    jobs: HashMap<WorkerId, (Name, u32, Timestamp)>,
}

fn cores(count: u32) -> Usage {
    Usage::of(
        &json!({"spec": {"containers": [{"resources": {"requests": {"cpu": count.to_string()}}}]}}),
        &Default::default(),
    )
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

impl Site {
    fn new(tenants: &[(&str, &str)]) -> Self {
        let (queue, ledger, now, jobs) = Default::default();
        Self { forest: Forest::resolve(&configuration("", tenants)).unwrap(), queue, ledger, now, jobs }
    }

    fn pass(&mut self, minutes: u64) {
        self.now += Duration::from_mins(minutes);
    }

    fn submit(&mut self, tenant: &str, size: u32, priority: i32) -> WorkerId {
        self.now += Duration::from_millis(1);
        let key = JobKey { id: uuid::Uuid::from_u128(self.jobs.len() as u128 + 1).into(), ticket: None };
        self.queue.join(
            self.forest.find(&name(tenant)).unwrap(),
            cores(size),
            Job { priority: Reverse(priority), since: self.now, key, urgent_from: None },
        );
        self.jobs.insert(key.id, (name(tenant), size, self.now));
        key.id
    }

    /// Starts all that can start.
    fn serve(&mut self) -> Vec<WorkerId> {
        let start = || {
            let Decision::Start(key) = self.queue.decide(&self.ledger, self.now)? else {
                panic!("a job was refused")
            };
            self.queue.start(key, &mut self.ledger);
            Some(key.id)
        };
        std::iter::from_fn(start).collect()
    }

    fn end(&mut self, id: WorkerId) -> Vec<WorkerId> {
        self.ledger.release(id);
        self.serve()
    }

    fn admits(&self, tenant: &str, size: u32) -> Result<(), OverQuota> {
        self.queue.admits(
            &self.ledger,
            (WorkerId::NIL, self.forest.find(&name(tenant)).unwrap(), cores(size)),
            self.now,
        )
    }

    fn order(&self) -> Vec<WorkerId> {
        self.queue.order(&self.ledger).iter().map(|job| job.key.id).collect()
    }
}

#[test]
fn tenants_take_turns_and_priority_never_crosses_them() {
    let mut site = Site::new(&[("top", "quota: {workers: 1}"), ("a", "parent: top"), ("b", "parent: top")]);
    let [a2, a_gone, a3, a1, b1, b2] = [("a", 5), ("a", 5), ("a", 5), ("a", 9), ("b", 0), ("b", 0)]
        .map(|(tenant, priority)| site.submit(tenant, 1, priority));
    site.queue.leave(JobKey { id: a_gone, ticket: None });
    let (forecast, mut order) = (site.order(), site.serve());
    while let [next] = site.end(order[order.len() - 1])[..] {
        order.push(next);
    }
    assert_eq!((&order[..], &forecast), (&[a1, b1, a2, b2, a3][..], &order));
}

#[test]
fn a_share_is_that_of_the_resource_used_most_and_many_sub_tenants_gain_nothing() {
    let top = ("top", "quota: {workers: 20, cpu: 40}");
    let mut site = Site::new(&[
        top,
        ("a", "parent: top"),
        ("a1", "parent: a"),
        ("a2", "parent: a"),
        ("b", "parent: top"),
    ]);
    for _ in 0..20 {
        let _ = [site.submit("a1", 1, 0), site.submit("a2", 1, 0), site.submit("b", 4, 0)];
    }
    let (forecast, started) = (site.order(), site.serve());
    assert_eq!(["a1", "a2", "b"].map(|tenant| site.ledger.count(&name(tenant))), [6, 6, 7]);
    assert_eq!(forecast[..18], started[..18]);
}

#[test]
fn small_jobs_overtake_a_large_one_for_a_while_and_then_room_is_kept() {
    let mut site = Site::new(&[("top", "quota: {cpu: 4}")]);
    let [first, large, second] = [1, 4, 1].map(|size| site.submit("top", size, 0));
    assert_eq!((site.serve(), site.admits("top", 1)), (vec![first, second], Ok(())));
    site.pass(10);
    let late = site.submit("top", 1, 0);
    assert!(site.end(first).is_empty() && site.admits("top", 1).unwrap_err().is_kept);
    site.ledger.release(second);
    assert!(site.admits("top", 1).is_err());
    assert_eq!((site.serve(), site.end(large)), (vec![large], vec![late]));
}

#[test]
fn a_job_that_its_own_quota_holds_keeps_no_room_from_siblings() {
    let mut site = Site::new(&[
        ("top", "quota: {cpu: 4}"),
        ("a", "parent: top, quota: {cpu: 2}, weight: 9"),
        ("b", "parent: top"),
    ]);
    let [running, _] = [2, 2].map(|size| site.submit("a", size, 0));
    assert_eq!(site.serve(), [running]);
    site.pass(60);
    assert_eq!(site.admits("b", 2), Ok(()));
    assert_eq!([site.submit("b", 2, 0)][..], site.serve());
}

#[test]
fn a_job_that_can_never_fit_is_refused_and_blocks_nobody() {
    let mut site = Site::new(&[("top", "quota: {cpu: 4}")]);
    let [large, small] = [8, 1].map(|size| JobKey { id: site.submit("top", size, 0), ticket: None });
    site.pass(60);
    assert_eq!(
        (site.admits("top", 1), site.queue.decide(&site.ledger, site.now)),
        (Ok(()), Some(Decision::Refuse(large)))
    );
    site.queue.leave(large);
    assert_eq!(site.serve(), [small.id]);
}

#[test]
fn busy_tenants_settle_at_their_weights() {
    for (quota, seed) in [(8, 1), (20, 2), (50, 3)] {
        let top = format!("quota: {{workers: {quota}}}");
        let (mut site, mut random) = (
            Site::new(&[("top", &top), ("a", "parent: top"), ("b", "parent: top, weight: 3")]),
            fastrand::Rng::with_seed(seed),
        );
        (0..3000).for_each(|_| _ = [site.submit("a", 1, 0), site.submit("b", 1, 0)]);
        let (mut running, mut of_a) = (site.serve(), 0);
        for _ in 0..2000 {
            site.pass(1);
            let ended = running.swap_remove(random.usize(..running.len()));
            running.extend(site.end(ended));
            of_a += site.ledger.count(&name("a"));
        }
        let share = of_a as f64 / (2000 * quota) as f64;
        assert!((share - 0.25).abs() < 0.02, "{share} under a quota of {quota}");
    }
}

#[test]
fn a_simulation_never_exceeds_a_quota_idles_or_starves() {
    let tenants = [
        ("top", "quota: {cpu: 16, workers: 10}"),
        ("a", "parent: top, quota: {cpu: 12}, weight: 2"),
        ("a1", "parent: a, quota: {workers: 3}"),
        ("a2", "parent: a"),
        ("b", "parent: top"),
    ];
    let bounds = [
        ("top", &["top", "a", "a1", "a2", "b"][..], 16, 10),
        ("a", &["a", "a1", "a2"], 12, 99),
        ("a1", &["a1"], 99, 3),
    ];
    for seed in 0..4 {
        let (mut site, mut random) = (Site::new(&tenants), fastrand::Rng::with_seed(seed));
        let (mut running, mut waiting) = (Vec::<(WorkerId, u32)>::new(), BTreeSet::new());
        for minute in 0..3000 {
            site.pass(1);
            running.extract_if(.., |(_, end)| *end <= minute).for_each(|(id, _)| _ = site.ledger.release(id));
            // Every tenant always has work, so only the order keeps a large job from starving.
            for (tenant, _) in tenants {
                if waiting.iter().filter(|id| site.jobs[id].0.as_str() == tenant).count() < 3 {
                    waiting.insert(site.submit(tenant, [1, 1, 1, 2, 4, 12][random.usize(..6)], 0));
                }
            }
            for id in site.serve() {
                assert!(waiting.remove(&id));
                running.push((id, minute + random.u32(1..8)));
            }

            // This counts by itself, and not by the ledger.
            let fits = |more: Option<&WorkerId>| {
                bounds.iter().all(|(_, within, cpu, workers)| {
                    let all = running.iter().map(|(id, _)| id).chain(more).map(|id| &site.jobs[id]);
                    let sizes: Vec<_> =
                        all.filter(|job| within.contains(&job.0.as_str())).map(|job| job.1).collect();
                    sizes.iter().sum::<u32>() <= *cpu && sizes.len() <= *workers
                })
            };
            let age = |id: &WorkerId| site.now.duration_since(site.jobs[id].2).as_mins();
            assert!(fits(None), "seed {seed}, minute {minute}");
            let is_room_kept = waiting.iter().any(|id| age(id) >= 10 && !fits(Some(id)));
            assert!(
                !waiting.iter().any(|id| fits(Some(id))) || (is_room_kept && !running.is_empty()),
                "seed {seed} idles at {minute}"
            );
            assert!(waiting.iter().all(|id| age(id) < 300), "seed {seed} starves a job at {minute}");
        }
    }
}

#[test]
fn a_full_quota_holds_back_no_create_whose_id_is_charged_already() {
    let mut site = Site::new(&[("a", "quota: {cpu: 2}")]);
    let running = site.submit("a", 2, 0);
    assert_eq!(site.serve(), [running]);
    site.submit("a", 2, 0);
    assert_eq!(site.serve(), []);

    let key = JobKey { id: running, ticket: Some(1) };
    let repeat =
        Job { priority: Reverse(0), since: site.now - Duration::from_secs(1), key, urgent_from: None };
    site.queue.join(site.forest.find(&name("a")).unwrap(), cores(2), repeat);
    assert_eq!(site.serve(), [running]);
}

#[test]
fn an_overdue_job_wins_its_tenants_other_jobs_no_more_than_their_share() {
    let mut site = Site::new(&[("top", "quota: {cpu: 10}"), ("a", "parent: top"), ("b", "parent: top")]);
    (0..200).for_each(|_| _ = site.submit("b", 1, 0));
    let mut running = std::collections::VecDeque::from(site.serve());
    let large = site.submit("a", 8, 0);
    site.pass(10);
    assert!(site.end(running.pop_front().unwrap()).is_empty());
    let urgent: Vec<_> = (0..200).map(|_| site.submit("a", 1, 1)).collect();
    assert_eq!(site.order()[0], urgent[0]);
    for _ in 0..100 {
        let ended = running.pop_front().unwrap();
        running.extend(site.end(ended));
    }
    assert_eq!(["a", "b"].map(|tenant| site.ledger.count(&name(tenant))), [5, 5]);
    assert!(!site.ledger.has(large));
}

#[test]
fn no_room_is_kept_for_a_job_that_was_deferred_until_it_has_been_asked_about() {
    let mut site = Site::new(&[("top", "quota: {cpu: 4}")]);
    assert_eq!([site.submit("top", 1, 0)][..], site.serve());
    let key = JobKey { id: WorkerId::random(), ticket: None };
    let large = Job { priority: Reverse(0), since: site.now, key, urgent_from: None };
    let top = site.forest.find(&name("top")).unwrap().clone();
    site.pass(60);
    site.queue.join_after_deferral(&top, cores(4), large);
    assert_eq!(site.admits("top", 1), Ok(()));
    let small = JobKey { id: site.submit("top", 1, 0), ticket: None };
    assert_eq!(site.queue.decide(&site.ledger, site.now), Some(Decision::Start(small)));
    site.queue.start(small, &mut site.ledger);
    assert_eq!(site.queue.decide(&site.ledger, site.now), Some(Decision::AskAgain(key)));
    site.queue.join(&top, cores(4), large);
    assert!(site.admits("top", 1).is_err() && site.serve().is_empty());
}

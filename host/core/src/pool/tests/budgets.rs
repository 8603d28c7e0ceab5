use super::*;
use crate::{
    pool::allowance::BudgetAllowance,
    tenant::Forest,
    testing::{assert_has, configuration},
};

fn allowance(stage: &Stage, cause: Cause) -> usize {
    let mut left = BudgetAllowance::new(&stage.pool.disruption, &stage.members, stage.now);
    stage.members.iter().filter(|member| member.is_healthy && left.take(cause, member).is_ok()).count()
}

fn budgeted(budgets: &str, workers: usize) -> Stage {
    Stage::new(&format!("warm: {workers}, max: 1000, disruption: {{budgets: [{budgets}]}}"))
        .idle(workers, "a")
}

#[test]
fn the_smallest_budget_for_a_reason_counts() {
    let stage = budgeted(
        "{workers: 10}, {workers: 100}, {workers: 100%}, {workers: 15, reasons: [Drifted, Underutilized]},
         {workers: 5, reasons: [Drifted]}, {workers: 4, reasons: [Empty]}",
        100,
    );
    let causes = [Cause::Empty, Cause::Drifted, Cause::Underutilized, Cause::Expired];
    assert_eq!(causes.map(|cause| allowance(&stage, cause)), [4, 5, 10, 10]);
    assert_eq!(stage.drifted().drains(Cause::Drifted), 5);
}

#[test]
fn unhealthy_workers_use_the_budget_up() {
    let mut stage = budgeted("{workers: 100%}", 10);
    stage.members[..2].iter_mut().for_each(|member| member.is_healthy = false);
    assert_eq!(allowance(&stage, Cause::Drifted), 8);
}

#[test]
fn a_percentage_is_rounded_up() {
    assert_eq!(allowance(&budgeted("{workers: 50%}", 3), Cause::Drifted), 2);
    assert_eq!(allowance(&Stage::new("").idle(3, "a"), Cause::Drifted), 1);
    assert_eq!(allowance(&budgeted("{workers: 0%}", 3), Cause::Drifted), 0);
}

#[test]
fn a_schedule_is_read_in_its_time_zone() {
    let office = r#"{workers: 0, schedule: "0 9 * * mon-fri", duration: 8h, timeZone: Europe/Madrid}"#;
    let mut stage = budgeted(office, 4);
    for (time, allowed) in [
        ("2026-06-01T06:59:59Z", 4),
        ("2026-06-01T07:00:00Z", 0),
        ("2026-06-01T14:59:59Z", 0),
        ("2026-06-01T15:00:00Z", 4),
        ("2026-06-06T12:00:00Z", 4),
        // Winter time.
        ("2026-12-01T07:30:00Z", 4),
        ("2026-12-01T15:30:00Z", 0),
    ] {
        stage.now = time.parse().unwrap();
        assert_eq!(allowance(&stage, Cause::Expired), allowed, "{time}");
    }
}

#[test]
fn the_largest_active_schedule_sets_the_warm_count() {
    let pool = pool(
        r#"warm: 5, schedules: [{warm: 0, schedule: "@daily", duration: 6h}, {warm: 2, schedule: "0 5 * * *", duration: 2h}]"#,
    );
    let at = |hour: &str| pool.warm_at(format!("2026-06-01T{hour}:30:00Z").parse().unwrap());
    assert_eq!(["00", "05", "06", "07"].map(at), [0, 2, 2, 5]);
}

#[test]
fn a_budget_that_is_invalid_is_refused_at_load() {
    let error = |budget: &str| {
        let text = format!("{{template: {{image: a}}, disruption: {{budgets: [{{{budget}}}]}}}}");
        let mut config = configuration("", &[]);
        match crate::yaml::read(text.as_bytes()) {
            Ok(pool) => config.pools.push(pool),
            Err(error) => return error.to_string(),
        }
        Forest::resolve(&configuration("", &[])).unwrap().pool_flaws(&config.pools).remove(0).1.to_string()
    };
    for (budget, part) in [
        (r#"workers: 1, schedule: "@wrongly", duration: 1h"#, "isn't a schedule"),
        (r#"workers: 1, schedule: "0 0 30 2 *", duration: 1h"#, "never comes"),
        ("workers: 1000a%", "isn't a number of workers"),
        ("workers: 101%", "0% to 100%"),
        ("workers: -1", "isn't a number of workers"),
        (r#"workers: 1, schedule: "@daily""#, "needs a `duration`"),
        ("workers: 1, duration: 1h", "needs a `schedule`"),
        ("workers: 1, timeZone: Europe/Madird", "Europe/Madrid"),
        ("workers: 1, reasons: [Interrupted]", "no budget covers"),
    ] {
        assert_has(error(budget), part);
    }
}

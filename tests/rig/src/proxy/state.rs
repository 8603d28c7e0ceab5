//! What the proxy's handle and its connections share.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Fault, Rates, Rule, RuleId, SeenRequest};

pub(super) struct Shared {
    pub(super) upstream: kube::Client,
    pub(super) plan: Mutex<Plan>,
    /// Signalled to cut every open stream.
    pub(super) cuts: watch::Sender<()>,
    /// Signalled when a rule is removed.
    pub(super) removals: watch::Sender<()>,
}

pub(super) struct Plan {
    pub(super) random: fastrand::Rng,
    pub(super) rates: Rates,
    pub(super) rules: BTreeMap<RuleId, Rule>,
    pub(super) rules_added: u64,
    pub(super) log: Vec<SeenRequest>,
}

/// What becomes of one request.
pub(super) struct Verdict {
    pub(super) fault: Option<Fault>,
    pub(super) rule: Option<RuleId>,
    /// For the choices that remain, such as where to cut.
    pub(super) random: fastrand::Rng,
}

impl Shared {
    pub(super) fn new(upstream: kube::Client, seed: u64) -> Self {
        let plan = Plan {
            random: fastrand::Rng::with_seed(seed),
            rates: Rates::default(),
            rules: BTreeMap::new(),
            rules_added: 0,
            log: Vec::new(),
        };
        Self {
            upstream,
            plan: Mutex::new(plan),
            cuts: watch::Sender::new(()),
            removals: watch::Sender::new(()),
        }
    }

    /// Logs a request and decides its fate: by the oldest rule that applies, or else by chance.
    pub(super) fn judge(&self, request: &SeenRequest) -> Verdict {
        let plan = &mut *self.plan.lock();
        let mut random = plan.random.fork();
        let (rule, fault) =
            plan.rules.iter_mut().find_map(|(id, rule)| Some((*id, rule.spend_on(request)?))).unzip();
        let fault = fault.or_else(|| plan.rates.draw(&mut random, request.is_watch()));
        plan.log.push(SeenRequest { fault: fault.as_ref().map(Fault::kind), ..request.clone() });
        Verdict { fault, rule, random }
    }

    pub(super) fn rule_muting(&self, stream: &SeenRequest) -> Option<RuleId> {
        self.plan.lock().rules.iter().find(|(_, rule)| rule.mutes(stream)).map(|(id, _)| *id)
    }

    pub(super) async fn removal_of(&self, rule: RuleId) {
        let mut removals = self.removals.subscribe();
        while self.plan.lock().rules.contains_key(&rule) {
            let _ = removals.changed().await;
        }
    }
}

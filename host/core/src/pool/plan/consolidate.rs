//! Moves idle workers: off nodes that would then be empty, and to nodes that their pods prefer.
//!
//! Each move raises how well the workers like their nodes or, where that stays, how unevenly they are
//! spread. Neither can rise for ever, so moving comes to an end.

use std::collections::{BTreeMap, BTreeSet};

use super::{NodeInfo, NodeRequirements, OtherPods, Phase, Plan, PlanInput, round::Round};
use crate::{
    config::{Cause, ConsolidationPolicy},
    marks::Drain,
    tenant::Usage,
};

/// A node with what is on it, and what the plan so far sends there.
#[derive(Clone)]
struct Load<'a> {
    info: &'a NodeInfo,
    usage: Usage,
    workers: usize,
    other_pods: Option<OtherPods>,
}

/// An idle worker that may be moved: its round, its index there, and what its replacement needs.
#[derive(Clone, Copy)]
struct MovableWorker<'a>(usize, usize, &'a NodeRequirements);

struct Floor<'a> {
    loads: BTreeMap<&'a str, Load<'a>>,
    /// Nodes that workers leave, and nodes that they go to. None is both.
    sources: BTreeSet<&'a str>,
    targets: BTreeSet<&'a str>,
}

pub(super) fn move_idle<'a>(input: &'a PlanInput<'a>, rounds: &mut [Round<'a>], plan: &mut Plan) {
    let movers = movers(input, rounds);
    if movers.is_empty() {
        return;
    }
    let mut floor = Floor::new(input);
    let mut emptiest: Vec<_> = movers.iter().collect();
    emptiest.sort_by_key(|(node, own)| (own.len(), **node));
    for (node, own) in &emptiest {
        let moves = floor.emptying(node, own);
        floor.commit(
            node,
            &moves,
            |target| format!("Node {node} can be emptied of workers, by moving this one to {target}"),
            rounds,
            plan,
        );
    }
    for (node, own) in &emptiest {
        for mover in own.iter() {
            let MovableWorker(round, at, needs) = *mover;
            let preference_score = needs.preference_score(floor.loads[*node].info);
            let is_open = rounds[round].members[at].drain.is_none() && !floor.targets.contains(*node);
            let better = floor.best(node, needs, &[], |load| {
                is_open && needs.preference_score(load.info) > preference_score
            });
            let moves = Vec::from_iter(better.map(|target| (*mover, target)));
            floor.commit(
                node,
                &moves,
                |target| format!("The worker now prefers node {target}"),
                rounds,
                plan,
            );
        }
    }
}

/// By node. A pool moves workers only while it has just its warm count, and no other is on its way out.
fn movers<'a>(input: &'a PlanInput<'a>, rounds: &[Round<'a>]) -> BTreeMap<&'a str, Vec<MovableWorker<'a>>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for (index, round) in rounds.iter().enumerate() {
        let is_calm = round.state.pool.disruption.consolidation_policy
            == ConsolidationPolicy::WhenUnderutilized
            && round.warm_now() == round.warm
            && round.count(|m| m.phase == Phase::Starting || (m.phase != Phase::Busy && m.drain.is_some()))
                == 0;
        let Some(needs) = round.state.needs.as_ref().filter(|needs| is_calm && !needs.is_entangled) else {
            continue;
        };
        for (at, member) in round.members.iter().enumerate() {
            let is_free = round.is_at_rest(member) && member.is_warm(input.now) && !member.is_protected;
            let info = member.node.as_deref().and_then(|node| input.nodes.get_key_value(node));
            if let Some((node, _)) = info.filter(|_| is_free && !round.settled.contains(&member.id)) {
                all.entry(*node).or_default().push(MovableWorker(index, at, needs));
            }
        }
    }
    all
}

impl<'a> Floor<'a> {
    fn new(input: &'a PlanInput<'a>) -> Self {
        let load = |(name, info): (&&'a str, &&'a NodeInfo)| {
            let other_pods = input.other_pods.get(*name).copied();
            (*name, Load { info, usage: other_pods.unwrap_or_default().usage, workers: 0, other_pods })
        };
        let mut loads: BTreeMap<_, _> = input.nodes.iter().map(load).collect();
        for member in &input.members {
            if let Some(load) = member.node.as_deref().and_then(|node| loads.get_mut(node)) {
                load.usage = load.usage + member.usage;
                load.workers += usize::from(member.phase != Phase::Going);
            }
        }
        Self { loads, sources: BTreeSet::new(), targets: BTreeSet::new() }
    }

    /// The best liked, then the fullest, of the nodes that have room after the `earlier` moves.
    fn best(
        &self,
        from: &str,
        needs: &NodeRequirements,
        earlier: &[(MovableWorker<'a>, &'a str)],
        is_wanted: impl Fn(&Load<'_>) -> bool,
    ) -> Option<&'a str> {
        let fits = |name: &str, load: &Load<'_>| {
            let sent = earlier.iter().filter(|(_, target)| *target == name).map(|(mover, _)| mover.2.usage);
            load.info.holds(sent.fold(load.usage + needs.usage, |all, one| all + one))
        };
        let open = self.loads.iter().filter(|(name, load)| {
            **name != from
                && !self.sources.contains(*name)
                && is_wanted(load)
                && needs.allow(load.info)
                && fits(name, load)
        });
        open.max_by_key(|(_, load)| (needs.preference_score(load.info), load.workers)).map(|(name, _)| *name)
    }

    /// A place for every worker of the node, or no moves at all.
    fn emptying(&self, node: &str, own: &[MovableWorker<'a>]) -> Vec<(MovableWorker<'a>, &'a str)> {
        let (from, mut moves) = (&self.loads[node], Vec::new());
        if own.len() < from.workers
            || from.other_pods.is_some_and(|other_pods| other_pods.keep_it)
            || self.targets.contains(node)
        {
            return moves;
        }
        for mover in own {
            let (needs, preference_score) = (mover.2, mover.2.preference_score(from.info));
            let stays = |to: &Load<'_>| {
                to.workers >= from.workers || to.other_pods.is_some_and(|other_pods| other_pods.keep_it)
            };
            match self.best(node, needs, &moves, |to| {
                stays(to) && needs.preference_score(to.info) >= preference_score
            }) {
                Some(target) => moves.push((*mover, target)),
                None => return Vec::new(),
            }
        }
        moves
    }

    /// Marks as many as the budgets allow, once it is known what else runs on the nodes concerned.
    fn commit(
        &mut self,
        node: &'a str,
        moves: &[(MovableWorker<'a>, &'a str)],
        why: impl Fn(&str) -> String,
        rounds: &mut [Round<'a>],
        plan: &mut Plan,
    ) {
        let concerned = moves.iter().flat_map(|(_, target)| [node, target]);
        let uncounted: Vec<_> = concerned.filter(|name| self.loads[name].other_pods.is_none()).collect();
        if !uncounted.is_empty() {
            return plan.uncounted.extend(uncounted.into_iter().map(str::to_owned));
        }
        for &(MovableWorker(round, at, needs), target) in moves {
            let drain = Drain::new(Cause::Underutilized, &why(target), rounds[round].input.now);
            if rounds[round].drain(at, Drain { target: Some(target.to_owned()), ..drain }, plan)
                && let Some(load) = self.loads.get_mut(target)
            {
                (load.usage, load.workers) = (load.usage + needs.usage, load.workers + 1);
                self.sources.insert(node);
                self.targets.insert(target);
            }
        }
    }
}

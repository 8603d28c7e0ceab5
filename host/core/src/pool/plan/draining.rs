//! What comes after a worker is marked: its replacement, its job, its eviction.

use std::collections::HashMap;

use super::{Action, Plan, PlanInput, Round};
use crate::{
    config::Cause,
    marks::Drain,
    pool::{Member, Phase},
};

pub(super) const JOB: &str = "its job";

/// Whether it was marked for its node, and that is known to stay after all. An embedder's notice stands.
pub(super) fn is_called_off(input: &PlanInput<'_>, member: &Member, drain: &Drain) -> bool {
    let info = member.node.as_deref().and_then(|node| input.nodes.get(node));
    drain.cause == Cause::Interrupted
        && drain.deadline.is_none()
        && info.is_some_and(|info| info.departure.is_none())
}

impl Round<'_> {
    /// Returns the workers that wait for a replacement to be made, and how many are back in service.
    pub(super) fn advance(&self, plan: &mut Plan) -> (Vec<&Member>, usize) {
        let (mut unreplaced, mut restored) = (Vec::new(), 0);
        let is_usable = |new: &&Member| new.phase != Phase::Going;
        let heirs: HashMap<_, _> =
            self.members.iter().filter(is_usable).filter_map(|new| Some((new.replaces?, new))).collect();
        let (has_enough, room) = (self.warm_now() >= self.warm, self.room());
        let is_filling = self.count(|member| member.phase == Phase::Starting) > 0;
        for member in self.members.iter().filter(|member| member.phase != Phase::Going) {
            let Some(drain) = &member.drain else { continue };
            let heir = heirs.get(&member.id);
            // One that was claimed at once has done what the old one was kept for.
            let is_replaced =
                heir.is_some_and(|new| new.phase == Phase::Busy || (new.is_idle() && new.is_healthy));
            let is_in_time = drain.deadline.is_none_or(|deadline| self.input.now < deadline);
            let is_needed = drain.cause != Cause::Empty
                && !is_replaced
                && !has_enough
                && (room > 0 || is_filling)
                && is_in_time;
            // An idle one counts against `max` again once it is back. If another has its room, it goes after all.
            let may_return = |_: &String| !member.is_idle() || member.is_protected || restored < room;
            match self.why_restore(member, drain, is_needed && heir.is_none()).filter(may_return) {
                // Its mark is only now being written.
                _ if self.settled.contains(&member.id) => {}
                Some(why) => {
                    restored += usize::from(member.is_idle());
                    plan.actions.push(Action::Restore(member.id, why));
                    continue;
                }
                None if member.phase == Phase::Busy && !self.is_past_grace(drain) => {
                    plan.hold(member.id, drain, JOB)
                }
                None if member.is_idle() && is_needed => {
                    let backoff = self.state.backoff.as_ref().filter(|backoff| !backoff.is_over);
                    let why = backoff.map(|backoff| format!(": {}", backoff.message)).unwrap_or_default();
                    plan.hold(member.id, drain, format!("its replacement isn't ready{why}"));
                }
                None => plan.actions.push(Action::Evict(member.id)),
            }
            unreplaced.extend((member.is_idle() && is_needed && heir.is_none()).then_some(member));
        }
        (unreplaced, restored)
    }

    fn is_past_grace(&self, drain: &Drain) -> bool {
        let grace = self.state.pool.disruption.grace.filter(|_| drain.cause != Cause::Interrupted);
        grace.is_some_and(|grace| drain.since.checked_add(grace).is_ok_and(|end| end <= self.input.now))
    }

    /// Why the worker should stay after all.
    fn why_restore(&self, member: &Member, drain: &Drain, lacks_heir: bool) -> Option<String> {
        let failure = self.state.backoff.as_ref().filter(|backoff| backoff.at >= drain.since);
        Some(match drain.cause {
            _ if is_called_off(self.input, member, drain) => "Its node is no longer going away".into(),
            Cause::Interrupted => return None,
            _ if member.is_idle() && self.input.departure(member).is_some() => return None,
            _ if self.stranded.contains(&member.id) => "The node that it was to move to has no room".into(),
            _ if member.is_protected => "It has opted out of disruption".into(),
            Cause::Drifted if member.drifted.as_ref().is_some_and(Vec::is_empty) => {
                "It no longer differs".into()
            }
            _ if lacks_heir && member.is_idle() && member.is_healthy && member.has_room(self.input.now) => {
                format!("Its replacement failed: {}", failure?.message)
            }
            _ => return None,
        })
    }
}

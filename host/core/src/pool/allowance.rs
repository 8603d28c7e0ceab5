//! How much of a pool's budgets is left.

use std::collections::HashSet;

use jiff::Timestamp;

use super::{Member, Phase};
use crate::config::{Cause, Disruption};

pub(super) struct BudgetAllowance<'a> {
    settings: &'a Disruption,
    now: Timestamp,
    total: usize,
    going: usize,
    unhealthy: usize,
}

impl<'a> BudgetAllowance<'a> {
    /// Neither a replacement nor a worker that is starting makes the pool count as larger.
    pub fn new(settings: &'a Disruption, members: &[Member], now: Timestamp) -> Self {
        let ids: HashSet<_> = members.iter().map(|member| member.id).collect();
        let mut allowance = Self { settings, now, total: 0, going: 0, unhealthy: 0 };
        for member in members.iter().filter(|member| member.phase != Phase::Starting && member.node.is_some())
        {
            allowance.total += usize::from(member.replaces.is_none_or(|old| !ids.contains(&old)));
            if member.drain.is_some() || member.phase == Phase::Going {
                allowance.going += 1;
            } else if !member.is_healthy {
                allowance.unhealthy += 1;
            }
        }
        allowance
    }

    /// Counts `member` as going, or says which budget forbids that.
    pub fn take(&mut self, cause: Cause, member: &Member) -> Result<(), String> {
        // To remove one that is out of service already takes nothing away, and it would block the rest for ever.
        let used = self.going + if member.is_healthy { self.unhealthy } else { 0 };
        match self.settings.limit(cause, self.total, self.now) {
            Some((0, index)) => Err(format!("budgets[{index}] allows none now")),
            Some((limit, index)) if used >= limit => Err(format!(
                "budgets[{index}] allows {limit} at a time, with {used} being removed or unhealthy"
            )),
            _ => {
                self.going += 1;
                self.unhealthy = self.unhealthy.saturating_sub(usize::from(!member.is_healthy));
                Ok(())
            }
        }
    }
}

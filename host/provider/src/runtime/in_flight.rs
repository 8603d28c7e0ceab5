//! Bounds the memory that requests under way hold, for each top-level tenant and in all.

use std::{collections::HashMap, sync::Arc};

use hodei_k8s_core::config::InFlightLimits;
use parking_lot::Mutex;

use crate::{Name, ProviderError};

/// A top-level tenant, or `None` for every name that is no tenant's.
type Owner = Option<Name>;

#[derive(Debug, Default)]
struct Held {
    total: usize,
    by_owner: HashMap<Owner, usize>,
}

#[derive(Debug)]
pub(crate) struct InFlight {
    limits: InFlightLimits,
    held: Mutex<Held>,
}

/// Memory that counts against a tenant's `inFlight` limit until this is dropped.
#[derive(Debug)]
pub struct MemoryHold {
    account: Arc<InFlight>,
    owner: Owner,
    bytes: usize,
}

impl InFlight {
    pub fn new(limits: InFlightLimits) -> Arc<Self> {
        Arc::new(Self { limits, held: Mutex::default() })
    }

    pub fn total(&self) -> usize {
        self.held.lock().total
    }

    /// Refuses for good what could never fit.
    pub fn check_size(&self, bytes: usize) -> Result<(), ProviderError> {
        let why = "the request takes more memory than all of `inFlight.memoryPerTenant`: send fewer values";
        if bytes > self.limits.memory_per_tenant {
            Err(ProviderError::InvalidRequest(why.into()))
        } else {
            Ok(())
        }
    }

    /// As [`hold`](Self::hold), for a request that has only just arrived. It leaves room for those before it to finish.
    pub fn admit(self: &Arc<Self>, owner: Option<&Name>, bytes: usize) -> Result<MemoryHold, ProviderError> {
        self.hold_within(owner, bytes, bytes.max(self.limits.memory_per_tenant / 3))
    }

    pub fn hold(self: &Arc<Self>, owner: Option<&Name>, bytes: usize) -> Result<MemoryHold, ProviderError> {
        self.hold_within(owner, bytes, self.limits.memory_per_tenant)
    }

    fn hold_within(
        self: &Arc<Self>,
        owner: Option<&Name>,
        bytes: usize,
        share: usize,
    ) -> Result<MemoryHold, ProviderError> {
        self.check_size(bytes)?;
        let memory = self.limits.memory;
        let (owner, mut held) = (owner.cloned(), self.held.lock());
        let own = held.by_owner.get(&owner).copied().unwrap_or_default() + bytes;
        // Once it is three quarters full, the rest is for tenants that hold little.
        let is_crowded = held.total + bytes > memory / 4 * 3 && held.total + bytes > own && own > memory / 64;
        let setting = match () {
            () if own > share => "memoryPerTenant",
            () if held.total + bytes > memory || is_crowded => "memory",
            () => {
                held.total += bytes;
                held.by_owner.insert(owner.clone(), own);
                return Ok(MemoryHold { account: self.clone(), owner, bytes });
            }
        };
        Err(ProviderError::Overloaded(format!(
            "the requests under way use too much memory: slow down, or raise `inFlight.{setting}`"
        )))
    }
}

impl Drop for MemoryHold {
    fn drop(&mut self) {
        let mut held = self.account.held.lock();
        held.total -= self.bytes;
        let left = held.by_owner.remove(&self.owner).unwrap_or_default() - self.bytes;
        held.by_owner.extend((left > 0).then(|| (self.owner.take(), left)));
    }
}

#[test]
fn neither_one_tenant_nor_a_few_leave_the_others_without_room() {
    let mut limits = InFlightLimits::default();
    (limits.memory, limits.memory_per_tenant) = (6400, 2400);
    let account = InFlight::new(limits);
    let hold = |tenant: &str, bytes| account.hold(Some(&tenant.parse().unwrap()), bytes);
    assert!(!hold("a", 2401).unwrap_err().is_retryable());
    let arrivals: Vec<_> = std::iter::from_fn(|| account.admit(None, 100).ok()).collect();
    assert!(arrivals.len() == 8 && account.hold(None, 1600).is_ok());
    drop(arrivals);
    let held = [hold("a", 2400).unwrap(), hold("b", 2400).unwrap()];
    assert!(hold("a", 1).unwrap_err().to_string().contains("`inFlight.memoryPerTenant`"));
    assert!(hold("c", 101).unwrap_err().to_string().contains("`inFlight.memory`"));
    let small: Vec<_> = (0..17).map_while(|number| hold(&format!("t{number}"), 100).ok()).collect();
    assert_eq!((small.len(), account.total()), (16, 6400));
    drop((held, small));
    assert!(account.total() == 0 && account.held.lock().by_owner.is_empty());
}

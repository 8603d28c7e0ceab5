//! Takes a new worker's quota, or its place in the queue: in this process, and then among the replicas.

use hodei_k8s_core::marks;

use super::{Creator, Tracker};
use crate::{
    ProviderError, WorkerId,
    pipeline::Prepared,
    quota::{Gating, ReservationGuard},
};

pub(super) enum Admission {
    /// Its pod is to be written, and any reservation kept until then.
    New(Option<ReservationGuard<Tracker>>),
    /// The id has a worker, or is cancelled.
    Decided,
}

fn gating(prepared: &Prepared) -> Gating {
    let Some(queueing) = &prepared.queueing else { return Gating::Never };
    // A pod that another gate holds would keep its quota from others.
    let is_held = prepared.tenant.has_quota() && marks::is_held_by_others(&prepared.pod);
    if is_held || queueing.deferral.is_some() { Gating::Always } else { Gating::IfNeeded }
}

impl Creator {
    /// Gates the pod if it has to wait. The caller gives back what was taken here, unless a pod comes of it.
    pub(super) async fn admit(
        &self,
        (id, creation): (WorkerId, &str),
        prepared: &mut Prepared,
    ) -> Result<Admission, ProviderError> {
        let (tenant, usage, mut gating) = (prepared.tenant.clone(), prepared.usage, gating(prepared));
        loop {
            // Another replica may have made the worker, and even removed it, during any wait.
            let Some(is_gated) = self.tracker.admit_if_new(id, &tenant, usage, gating)? else {
                return Ok(Admission::Decided);
            };
            if is_gated {
                prepared.gate();
            }
            let reservation = match &self.shared_quota {
                Some(shared) if is_gated => shared.reserve_place((id, creation), &tenant).await?,
                Some(shared) if tenant.has_quota() || prepared.pool.is_some() => {
                    match shared.reserve((id, creation), &tenant, usage, prepared.pool.clone()).await {
                        // Another replica has taken the room.
                        Err(ProviderError::OverQuota(_)) if gating == Gating::IfNeeded => {
                            gating = Gating::Always;
                            continue;
                        }
                        reservation => Some(reservation?),
                    }
                }
                _ => None,
            };
            return Ok(Admission::New(reservation));
        }
    }
}

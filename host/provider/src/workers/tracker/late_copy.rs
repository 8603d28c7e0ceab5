//! Removes the pod that a create which was held up has left, after its worker had ended or was cancelled.

use hodei_k8s_cluster::ClusterError;
use hodei_k8s_core::{object::names, status::PodFacts};

use super::{Tracker, annotation_patch, pods};
use crate::Outcome;

impl Tracker {
    /// The worker's `outcome` goes onto the copy first, so that a process that knows only the copy reports the same.
    pub(in crate::workers) fn remove_late_copy(
        &self,
        copy: PodFacts,
        outcome: Option<Outcome>,
    ) -> impl Future<Output = Result<(), ClusterError>> + use<> {
        let (cluster, stop) = (self.cluster.clone(), self.runtime.tasks.stop.clone());
        async move {
            let (pods, name) = (pods(&copy.namespace), copy.name());
            tracing::info!(pod = name, "deleting the late copy of a pod");
            if outcome.is_some() && copy.outcome.is_none() {
                let mut patch = annotation_patch(names::OUTCOME, outcome);
                patch["metadata"]["uid"] = copy.uid.as_str().into();
                let _ = cluster.patch(&pods, &name, &patch, &[]).await;
            }
            // Until it is gone, or another pod has its name.
            loop {
                match cluster.delete(&pods, &name, &copy.uid, None).await {
                    Err(error) if error.is_race() => return Ok(()),
                    Err(error) if error.kind().is_transient() && !stop.is_cancelled() => {}
                    reply => return reply.map(drop),
                }
            }
        }
    }
}

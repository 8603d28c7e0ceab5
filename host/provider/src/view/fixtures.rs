//! A cluster that is only described.

use std::sync::Arc;

use futures::future::BoxFuture;
use hodei_k8s_core::tenant::{EffectiveTenant, Ledger};
use hodei_k8s_sandbox::{Answer, ClusterView, Query};
use serde_json::{Value, json};

/// An empty cluster.
#[derive(Debug, Default)]
pub(crate) struct Fixtures {}

struct FixtureView(Arc<EffectiveTenant>);

impl Fixtures {
    pub fn view(self, tenant: &Arc<EffectiveTenant>) -> Arc<dyn ClusterView> {
        Arc::new(FixtureView(tenant.clone()))
    }
}

impl FixtureView {
    fn answer(&self, query: &Query) -> Answer {
        let value = match query {
            Query::Namespace => json!({"name": self.0.namespace, "labels": {}, "annotations": {}}),
            Query::Quota => Ledger::default().report(&self.0),
            Query::ConfigMap(_) | Query::Objects { name: Some(_), .. } => Value::Null,
            _ => json!([]),
        };
        Ok(value.to_string().into())
    }
}

impl ClusterView for FixtureView {
    fn cached(&self, query: &Query) -> Option<Answer> {
        Some(self.answer(query))
    }

    fn fetch(self: Arc<Self>, query: Query) -> BoxFuture<'static, Answer> {
        Box::pin(std::future::ready(self.answer(&query)))
    }
}

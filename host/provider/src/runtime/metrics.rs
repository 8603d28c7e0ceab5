//! Prometheus metrics. No label takes unbounded values from a request or a plugin.

use std::sync::{Arc, atomic::AtomicU64};

use hodei_k8s_cluster::Observer;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::{Name, ProviderError};

pub(crate) type Labels<const N: usize> = [(&'static str, String); N];
type Histograms<const N: usize> = Family<Labels<N>, Histogram, fn() -> Histogram>;

pub(crate) struct Metrics {
    registry: Registry,
    pub pods_created: Family<Labels<1>, Counter>,
    pub creates_refused: Family<Labels<2>, Counter>,
    pub pods_failed: Family<Labels<2>, Counter>,
    pub startup: Histograms<1>,
    pub queue_wait: Histograms<1>,
    pub plugin_calls: Family<Labels<2>, Counter>,
    pub plugin_duration: Histograms<2>,
    pub plugin_failures: Family<Labels<3>, Counter>,
    pub claims: Family<Labels<3>, Counter>,
    pub disruptions: Family<Labels<4>, Counter>,
    pub reviews: Family<Labels<3>, Counter>,
    pub review_duration: Histograms<1>,
    pub audit_findings: Family<Labels<3>, Counter>,
    api_requests: Family<Labels<2>, Counter>,
    api_errors: Family<Labels<3>, Counter>,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: Clone + prometheus_client::registry::Metric>(
            to: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            to.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("hodei_k8s");
        let to = &mut registry;
        let startup = Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.5, 2.0, 12)));
        let wait = Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(1.0, 3.0, 12)));
        let review = Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(25e-5, 3.0, 11)));
        let duration =
            Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(25e-6, 4.0, 10)));
        Self {
            pods_created: add(to, "pods_created", "Pods created", Family::default()),
            creates_refused: add(to, "creates_refused", "Creates that ended in an error", Family::default()),
            pods_failed: add(to, "pods_failed", "Workers that ended in failure", Family::default()),
            startup: add(
                to,
                "pod_startup_duration_seconds",
                "Time from creation, or release from the queue, to running",
                startup,
            ),
            queue_wait: add(to, "queue_wait_seconds", "Time that released pods spent in the queue", wait),
            plugin_calls: add(to, "plugin_calls", "Calls of a plugin's hook", Family::default()),
            plugin_duration: add(to, "plugin_duration_seconds", "Time that a call took", duration),
            plugin_failures: add(
                to,
                "plugin_failures",
                "Calls that failed or were cut off",
                Family::default(),
            ),
            claims: add(to, "pool_claims", "Claims of a pool's workers", Family::default()),
            disruptions: add(
                to,
                "disruption_steps",
                "Steps in taking workers out of service",
                Family::default(),
            ),
            reviews: add(to, "admission_reviews", "Reviews that the webhook answered", Family::default()),
            review_duration: add(to, "admission_duration_seconds", "Time that a review took", review),
            audit_findings: add(
                to,
                "admission_audit_findings",
                "What enforcing would have done",
                Family::default(),
            ),
            api_requests: add(to, "api_requests", "Requests to the API server", Family::default()),
            api_errors: add(to, "api_errors", "Requests that failed", Family::default()),
            registry,
        }
    }

    /// Counts a cluster's requests.
    pub fn observer(&self) -> Observer {
        let (requests, errors) = (self.api_requests.clone(), self.api_errors.clone());
        Arc::new(move |verb, resource, failure| {
            let (verb, resource) = (("verb", verb.to_owned()), ("resource", resource.to_owned()));
            if let Some(kind) = failure {
                errors.get_or_create(&[verb.clone(), resource.clone(), ("kind", format!("{kind:?}"))]).inc();
            }
            requests.get_or_create(&[verb, resource]).inc();
        })
    }

    /// Everything in Prometheus' text format, followed by `gauges`.
    pub fn encode(&self, gauges: &Gauges) -> String {
        let mut text = String::new();
        for registry in [&self.registry, &gauges.0] {
            // Writing to a string can't fail.
            let _ = prometheus_client::encoding::prometheus_text::encode(&mut text, registry);
        }
        text
    }

    /// Counts a create that failed. The `tenant` is `None` for a name that the caller made up.
    pub fn count_refusal(&self, tenant: Option<&Name>, error: &ProviderError) {
        let cause = match error {
            ProviderError::Cluster(error) => format!("Cluster{:?}", error.kind()),
            error => error.kind().to_owned(),
        };
        let tenant = tenant.map(Name::to_string).unwrap_or_default();
        self.creates_refused.get_or_create(&[("tenant", tenant), ("cause", cause)]).inc();
    }
}

/// Gauges that are counted anew for each scrape.
pub(crate) struct Gauges(Registry);

impl Gauges {
    pub fn new() -> Self {
        Self(Registry::with_prefix("hodei_k8s"))
    }

    /// Adds a gauge that counts how often each set of labels is among `things`.
    pub fn count<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        things: impl IntoIterator<Item = Labels<N>>,
    ) {
        self.sum(name, help, things.into_iter().map(|labels| (labels, 1)));
    }

    /// Adds a gauge whose amounts needn't be whole.
    pub fn measure<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        amounts: impl IntoIterator<Item = (Labels<N>, f64)>,
    ) {
        let family = Family::<Labels<N>, Gauge<f64, AtomicU64>>::default();
        amounts.into_iter().for_each(|(labels, amount)| _ = family.get_or_create(&labels).set(amount));
        self.0.register(name, help, family);
    }

    /// Adds a counter whose totals are kept elsewhere.
    pub fn total<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        totals: impl IntoIterator<Item = (Labels<N>, f64)>,
    ) {
        let family = Family::<Labels<N>, Counter<f64, AtomicU64>>::default();
        totals.into_iter().for_each(|(labels, total)| _ = family.get_or_create(&labels).inc_by(total));
        self.0.register(name, help, family);
    }

    /// Adds a gauge that sums the amounts with each set of labels.
    pub fn sum<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        amounts: impl IntoIterator<Item = (Labels<N>, usize)>,
    ) {
        let family = Family::<Labels<N>, Gauge>::default();
        amounts
            .into_iter()
            .for_each(|(labels, amount)| _ = family.get_or_create(&labels).inc_by(amount as i64));
        self.0.register(name, help, family);
    }
}

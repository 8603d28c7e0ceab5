//! What every part of a provider runs on: its settings, its metrics and its tasks.

mod audit_log;
mod in_flight;
mod locks;
mod metrics;
mod tasks;

use std::{sync::Arc, time::Duration};

pub use self::{audit_log::AUDIT_TARGET, in_flight::MemoryHold};
pub(crate) use self::{
    audit_log::AuditEntry,
    in_flight::InFlight,
    locks::{KeyLock, Locks},
    metrics::{Gauges, Labels, Metrics},
    tasks::{Tasks, blocking},
};
use crate::{Configuration, KubernetesConfig, ProviderId};

/// What a process is there for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It goes by the documents alone.
    Renderer,
    /// It runs beside a provider. It reads plugins' histories, and looks after only the workers that it creates, destroys or waits for.
    Command,
    /// It keeps plugins' histories, may lead, and looks after every worker.
    Provider,
}

pub(crate) struct Runtime {
    pub id: ProviderId,
    pub settings: KubernetesConfig,
    pub role: Role,
    pub started: jiff::Timestamp,
    pub metrics: Metrics,
    pub in_flight: Arc<InFlight>,
    /// They end when the provider stops.
    pub tasks: Tasks,
}

impl Runtime {
    pub fn new(config: &Configuration, role: Role, metrics: Metrics) -> Arc<Self> {
        let (id, settings) = (config.id.clone(), config.provider.clone());
        let in_flight = InFlight::new(settings.in_flight.clone());
        Arc::new(Self {
            id,
            settings,
            role,
            metrics,
            in_flight,
            tasks: Tasks::new(),
            started: jiff::Timestamp::now(),
        })
    }

    /// The longest that one write takes.
    pub fn write_time(&self) -> Duration {
        self.settings.api.retry_for + self.settings.api.timeout
    }
}

//! A proxy in front of the API server that makes requests fail, by rule or by chance.

mod fault;
mod reply;
mod rule;
mod server;
mod state;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use kube::{Client, Config};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

pub use self::fault::{Fault, FaultKind, Rates};
pub use self::rule::{Rule, RuleId, SeenRequest};
use self::state::Shared;
use crate::Result;

/// Serves plain HTTP on loopback, and forwards with the credentials of the client that it was given.
///
/// It starts with no faults. Dropping it closes its port and its connections.
pub struct FaultProxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    server: JoinHandle<()>,
}

impl FaultProxy {
    /// Listens on a free port. The same seed gives the same random faults to the same sequence of requests.
    pub async fn start(upstream: Client, seed: u64) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let shared = Arc::new(Shared::new(upstream, seed));
        Ok(Self { address, server: tokio::spawn(server::serve(listener, shared.clone())), shared })
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// A client that goes through the proxy, and retries nothing by itself.
    pub fn client(&self) -> Result<Client> {
        let mut config = Config::new(self.url().parse().expect("a socket address makes a URL"));
        config.default_namespace = self.shared.upstream.default_namespace().into();
        config.default_retry = false;
        Ok(config.try_into()?)
    }

    /// Writes a kubeconfig that points at the proxy, for another process.
    pub fn write_kubeconfig(&self, path: impl AsRef<Path>) -> Result<()> {
        let namespace = self.shared.upstream.default_namespace();
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "proxy",
            "clusters": [{"name": "proxy", "cluster": {"server": self.url()}}],
            "users": [{"name": "proxy", "user": {}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy", "namespace": namespace}}],
        });
        Ok(std::fs::write(path, format!("{kubeconfig:#}\n"))?)
    }

    /// Sets the chance of each fault, for the requests that no rule takes.
    pub fn set_rates(&self, rates: Rates) {
        self.shared.plan.lock().rates = rates;
    }

    /// Adds a rule. Of the rules that match a request, the oldest with uses left applies.
    pub fn add_rule(&self, rule: Rule) -> RuleId {
        let mut plan = self.shared.plan.lock();
        plan.rules_added += 1;
        let id = RuleId(plan.rules_added);
        plan.rules.insert(id, rule);
        id
    }

    /// Removes a rule, if it is still there.
    pub fn remove_rule(&self, id: RuleId) {
        self.shared.plan.lock().rules.remove(&id);
        self.shared.removals.send_replace(());
    }

    /// Removes every rule, and sets every rate to zero.
    pub fn heal(&self) {
        self.set_rates(Rates::default());
        self.shared.plan.lock().rules.clear();
        self.shared.removals.send_replace(());
    }

    /// Breaks every open watch and followed log, and every request that a black hole holds.
    pub fn cut_streams(&self) {
        self.shared.cuts.send_replace(());
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<SeenRequest> {
        self.shared.plan.lock().log.clone()
    }

    /// How many requests have suffered each fault. Kinds that never struck are absent.
    pub fn fault_counts(&self) -> BTreeMap<FaultKind, usize> {
        let mut counts = BTreeMap::new();
        for kind in self.shared.plan.lock().log.iter().filter_map(|request| request.fault) {
            *counts.entry(kind).or_default() += 1;
        }
        counts
    }
}

impl Drop for FaultProxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

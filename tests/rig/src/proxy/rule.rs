//! Faults aimed at particular requests.

use super::{Fault, FaultKind};

/// A request that reached the proxy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SeenRequest {
    /// Such as `POST`.
    pub method: String,
    /// Such as `/api/v1/namespaces/default/pods`.
    pub path: String,
    /// What followed the `?`, still encoded.
    pub query: String,
    /// What the proxy did to it.
    pub fault: Option<FaultKind>,
}

impl SeenRequest {
    /// Whether it starts a watch.
    pub fn is_watch(&self) -> bool {
        self.has_flag("watch")
    }

    pub(super) fn is_stream(&self) -> bool {
        self.is_watch() || self.has_flag("follow")
    }

    fn has_flag(&self, name: &str) -> bool {
        let mut pairs = self.query.split('&').filter_map(|pair| pair.split_once('='));
        pairs.any(|(key, value)| key == name && matches!(value, "true" | "1"))
    }
}

/// A fault, and the requests that suffer it: all of them, unless narrowed.
///
/// ```
/// # use hodei_test_rig::{Fault, Rule};
/// let lost_create = Rule::once(Fault::DropReply).method("POST").path("/pods");
/// let deaf_watches = Rule::always(Fault::BlackHole).path("watch=true");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Rule {
    fault: Fault,
    /// `None` for a standing rule.
    uses_left: Option<usize>,
    method: Option<String>,
    fragments: Vec<String>,
}

/// Names a rule that a proxy has, to remove it by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RuleId(pub(super) u64);

impl Rule {
    /// For every request that matches, until the rule is removed.
    pub fn always(fault: Fault) -> Self {
        Self { fault, uses_left: None, method: None, fragments: Vec::new() }
    }

    /// For the next request that matches.
    pub fn once(fault: Fault) -> Self {
        Self::times(1, fault)
    }

    /// For the next `count` requests that match.
    pub fn times(count: usize, fault: Fault) -> Self {
        Self { uses_left: Some(count), ..Self::always(fault) }
    }

    /// Only requests with this method.
    pub fn method(mut self, method: &str) -> Self {
        self.method = Some(method.to_ascii_uppercase());
        self
    }

    /// Only requests with this text in their path or query. If given several times, all must be there.
    pub fn path(mut self, fragment: &str) -> Self {
        self.fragments.push(fragment.into());
        self
    }

    fn matches(&self, request: &SeenRequest) -> bool {
        let target = format!("{}?{}", request.path, request.query);
        self.method.as_ref().is_none_or(|method| *method == request.method)
            && self.fragments.iter().all(|fragment| target.contains(fragment))
    }

    pub(super) fn spend_on(&mut self, request: &SeenRequest) -> Option<Fault> {
        if !self.matches(request) {
            return None;
        }
        if let Some(left) = &mut self.uses_left {
            *left = left.checked_sub(1)?;
        }
        Some(self.fault.clone())
    }

    pub(super) fn mutes(&self, stream: &SeenRequest) -> bool {
        self.fault == Fault::BlackHole && self.uses_left.is_none() && self.matches(stream)
    }
}

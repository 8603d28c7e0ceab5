//! What RBAC lets a caller do, and which tenants it lets a viewer see.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream};
use hodei_k8s::{KubernetesProvider, Name};
use hodei_k8s_core::{text, value::Digest};
use serde_json::{Value, json};

use super::{Authorizer, Caller, forbidden, review};
use crate::problem::Problem;

/// A verb, and a subresource of tenants.
type Right = (&'static str, &'static str);

const REVIEWS_AT_ONCE: usize = 8;
/// A survey lasts this long for each of its questions, which bounds the reviews that one viewer causes.
const TIME_PER_QUESTION: Duration = Duration::from_millis(50);

/// Without a `tenant` it asks about all of them.
fn question((verb, part): Right, namespace: &Name, tenant: Option<&Name>) -> Value {
    json!({"resourceAttributes": {"group": "hodei.io", "resource": "tenants", "subresource": part, "name": tenant, "verb": verb, "namespace": namespace}})
}

impl Authorizer {
    /// The questions of which any one gives the right. A delegate's rights to read are in a namespace of its own.
    fn questions(&self, provider: &KubernetesProvider, tenant: &Name, right: Right) -> Vec<Value> {
        let is_delegated = matches!(right, ("get" | "list" | "watch", "workers" | "pools"));
        let delegated = is_delegated.then(|| provider.delegated_namespaces(tenant)).into_iter().flatten();
        [question(right, &self.namespace, Some(tenant))]
            .into_iter()
            .chain(delegated.map(|namespace| question(right, &namespace, None)))
            .collect()
    }

    async fn ask(&self, caller: &Caller, mut spec: Value) -> Result<bool, Problem> {
        let Some((cluster, user)) = self.cluster.as_ref().zip(caller.0.as_ref()) else { return Ok(true) };
        spec["user"] = user["username"].clone();
        ["uid", "groups", "extra"].into_iter().for_each(|field| spec[field] = user[field].clone());
        Ok(review(cluster, "authorization", "subjectaccessreviews", spec, &[]).await?["allowed"] == true)
    }

    async fn allows(&self, caller: &Caller, question: &Value) -> Result<bool, Problem> {
        let Some(user) = &caller.0 else { return Ok(true) };
        let key = Digest::of_json(json!([**user, question]));
        self.rights.get(key, self.ask(caller, question.clone()), |is_allowed| *is_allowed).await
    }

    async fn require(
        &self,
        caller: &Caller,
        questions: &[Value],
        wanted: impl FnOnce() -> String,
    ) -> Result<(), Problem> {
        for question in questions {
            if self.allows(caller, question).await? {
                return Ok(());
            }
        }
        let name = text::message(caller.name().unwrap_or_default());
        Err(forbidden(format!("{name} lacks {}: bind a role that has it", wanted())))
    }

    pub async fn require_for_tenant(
        &self,
        caller: &Caller,
        provider: &KubernetesProvider,
        tenant: &Name,
        right: Right,
    ) -> Result<(), Problem> {
        if caller.0.is_none() {
            return Ok(());
        }
        let ((verb, part), namespace) = (right, &self.namespace);
        let wanted = || {
            format!("`{verb}` on hodei.io `tenants/{part}`, for the name {tenant}, in namespace {namespace}")
        };
        self.require(caller, &self.questions(provider, tenant, right), wanted).await
    }

    pub async fn may_read_logs(&self, caller: &Caller, tenant: &Name) -> Result<bool, Problem> {
        self.allows(caller, &question(("get", "logs"), &self.namespace, Some(tenant))).await
    }

    /// For a path that is about every tenant.
    pub async fn require_for_path(&self, caller: &Caller, path: &str) -> Result<(), Problem> {
        let question = json!({"nonResourceAttributes": {"path": path, "verb": "get"}});
        self.require(caller, &[question], || format!("`get` on the non-resource URL {path}")).await
    }

    /// The tenants for which the caller has `right`. `None` is all of them.
    pub async fn tenants_with(
        &self,
        caller: &Caller,
        provider: &KubernetesProvider,
        right: Right,
    ) -> Result<Option<BTreeSet<Name>>, Problem> {
        if self.allows(caller, &question(right, &self.namespace, None)).await? {
            return Ok(None);
        }
        let mut tenants = BTreeMap::<String, (Value, Vec<Name>)>::new();
        for name in provider.tenant_names() {
            for question in self.questions(provider, &name, right) {
                tenants.entry(question.to_string()).or_insert((question, Vec::new())).1.push(name.clone());
            }
        }
        // RBAC can't list what somebody may do, so every question is asked now and then, and those with a yes often.
        let survey = async {
            let _turn = self.surveying.acquire().await;
            let ask = async |question: Value| {
                Ok::<_, Problem>(self.ask(caller, question.clone()).await?.then_some(question))
            };
            let asks: Vec<_> = tenants.values().map(|(question, _)| ask(question.clone())).collect();
            let answers: Vec<_> = stream::iter(asks).buffer_unordered(REVIEWS_AT_ONCE).try_collect().await?;
            Ok(Arc::new(answers.into_iter().flatten().collect::<Vec<_>>()))
        };
        let (key, time) =
            (Digest::of_json(json!([caller.0.as_deref(), right])), TIME_PER_QUESTION * tenants.len() as u32);
        let mut visible = BTreeSet::new();
        for question in
            self.surveys.get_for_at_least(time, key, survey, |found| !found.is_empty()).await?.iter()
        {
            if self.allows(caller, question).await? {
                visible
                    .extend(tenants.remove(&question.to_string()).into_iter().flat_map(|(_, names)| names));
            }
        }
        Ok(Some(visible))
    }
}

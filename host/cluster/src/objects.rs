//! Reads and writes of any kind of object. Each repeats a failure that may be transient, until `api.retryFor`.

use bytes::Bytes;
use hodei_k8s_core::value::Name;
use serde_json::{Value, json};

use crate::{Cluster, ClusterError, ClusterErrorKind, Collection, reply::List, transport::Request};

const PAGE: &str = "500";

fn body(value: &Value) -> Bytes {
    serde_json::to_vec(value).unwrap_or_default().into()
}

impl Cluster {
    /// The object called `name`, if there is one.
    pub async fn get(&self, collection: &Collection, name: &str) -> Result<Option<Value>, ClusterError> {
        match self.json(&collection.request("get", name, &[])).await {
            Err(error)
                if matches!(error.kind(), ClusterErrorKind::NotFound | ClusterErrorKind::Namespace) =>
            {
                Ok(None)
            }
            reply => Ok(Some(reply?.0)),
        }
    }

    /// The first page of a list: up to 500 objects.
    pub async fn first_page(&self, collection: &Collection) -> Result<Vec<Value>, ClusterError> {
        Ok(self.page(collection, "").await?.items)
    }

    /// The whole list, however long.
    pub async fn whole_list(&self, collection: &Collection) -> Result<Vec<Value>, ClusterError> {
        Ok(self.listed(collection, &[]).await?.items)
    }

    /// The whole list, unless it has over 500 objects.
    pub async fn short_list(&self, collection: &Collection) -> Result<Option<Vec<Value>>, ClusterError> {
        let page = self.page(collection, "").await?;
        Ok(page.next.is_empty().then_some(page.items))
    }

    /// The list as the API server's cache has it. Otherwise an older one reads every object to filter them.
    pub async fn cached_list(&self, collection: &Collection) -> Result<Vec<Value>, ClusterError> {
        Ok(self.listed(collection, &[("resourceVersion", "0")]).await?.items)
    }

    pub(crate) async fn page(&self, collection: &Collection, from: &str) -> Result<Page, ClusterError> {
        self.listed(collection, &[("limit", PAGE), ("continue", from)]).await
    }

    async fn listed(
        &self,
        collection: &Collection,
        parameters: &[(&str, &str)],
    ) -> Result<Page, ClusterError> {
        let (List { metadata, items }, _) = self.parsed(&collection.request("list", "", parameters)).await?;
        let text = |field: &str| metadata[field].as_str().unwrap_or_default().to_owned();
        let items = items.into_iter().flatten().map(Value::from).collect();
        Ok(Page { items, version: text("resourceVersion"), next: text("continue") })
    }

    /// Creates `object`, refusing unknown fields. No error repeats any of `secrets`.
    ///
    /// The flag says whether an earlier, unanswered try may still arrive.
    pub async fn create(
        &self,
        collection: &Collection,
        object: &Value,
        secrets: &[String],
    ) -> Result<(Value, bool), ClusterError> {
        let request = collection.request("create", "", &[("fieldValidation", "Strict")]);
        self.json(&Request { body: body(object), secrets, ..request }).await
    }

    /// Whether the API server would create `object`.
    pub async fn dry_run(&self, collection: &Collection, object: &Value) -> Result<(), ClusterError> {
        let request = collection.request("create", "", &[("fieldValidation", "Strict"), ("dryRun", "All")]);
        self.json(&Request { body: body(object), ..request }).await.map(drop)
    }

    /// Writes `object` over the version that it names or, if it names none, creates it. `None` if that lost a race.
    pub async fn swap(&self, collection: &Collection, object: &Value) -> Result<Option<Value>, ClusterError> {
        let written = match object["metadata"]["name"].as_str() {
            Some(name) if object["metadata"]["resourceVersion"].is_string() => {
                self.replace(collection, name, object, &[]).await
            }
            _ => self.create(collection, object, &[]).await.map(|(object, _)| object),
        };
        written.map(Some).or_else(|error| error.is_race().then_some(None).ok_or(error))
    }

    /// Whether RBAC lets this client use `verb` on `resource`, which may name a subresource.
    pub async fn may(
        &self,
        namespace: Option<&Name>,
        group: &str,
        resource: &str,
        verb: &str,
    ) -> Result<bool, ClusterError> {
        let reviews = Collection::new("authorization.k8s.io/v1", "selfsubjectaccessreviews", None);
        let (resource, part) = resource.split_once('/').unwrap_or((resource, ""));
        let asked = json!({"namespace": namespace, "group": group, "resource": resource, "subresource": part, "verb": verb});
        let (reply, _) = self.create(&reviews, &json!({"spec": {"resourceAttributes": asked}}), &[]).await?;
        Ok(reply["status"]["allowed"] == true)
    }

    /// The API server's own version.
    pub async fn version(&self) -> Result<Value, ClusterError> {
        let collection = Collection::new("v1", "version", None);
        Ok(self.json(&Request { uri: "/version".into(), ..collection.request("get", "", &[]) }).await?.0)
    }

    /// Whether the API server serves this API group.
    pub async fn has_group(&self, group: &str) -> Result<bool, ClusterError> {
        let collection = Collection::new("v1", "apigroups", None);
        match self.json(&Request { uri: "/apis".into(), ..collection.request("get", "", &[]) }).await {
            Err(error) if !error.kind().is_transient() => Ok(false),
            reply => {
                Ok(hodei_k8s_core::object::items(&reply?.0["groups"]).any(|served| served["name"] == group))
            }
        }
    }

    /// Replaces the object. Its `metadata.resourceVersion` is a precondition.
    pub async fn replace(
        &self,
        collection: &Collection,
        name: &str,
        object: &Value,
        secrets: &[String],
    ) -> Result<Value, ClusterError> {
        Ok(self
            .json(&Request { body: body(object), secrets, ..collection.request("update", name, &[]) })
            .await?
            .0)
    }

    /// Applies a JSON merge patch to the object's status.
    pub async fn patch_status(
        &self,
        collection: &Collection,
        name: &str,
        patch: &Value,
    ) -> Result<Value, ClusterError> {
        let request = collection.request("patch", &format!("{name}/status"), &[]);
        Ok(self.json(&Request { body: body(patch), subresource: Some("status"), ..request }).await?.0)
    }

    /// Applies a JSON merge patch. A `metadata.resourceVersion` in it is a precondition.
    pub async fn patch(
        &self,
        collection: &Collection,
        name: &str,
        patch: &Value,
        secrets: &[String],
    ) -> Result<Value, ClusterError> {
        Ok(self
            .json(&Request { body: body(patch), secrets, ..collection.request("patch", name, &[]) })
            .await?
            .0)
    }

    /// Evicts the pod if it still has this UID and resource version. A disruption budget's refusal is `Throttled`.
    pub async fn evict(
        &self,
        pods: &Collection,
        name: &str,
        uid: &str,
        version: &str,
    ) -> Result<(), ClusterError> {
        let options = json!({"preconditions": {"uid": uid, "resourceVersion": version}});
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, "deleteOptions": options});
        let request = pods.request("create", &format!("{name}/eviction"), &[]);
        let request = Request { body: body(&eviction), subresource: Some("eviction"), ..request };
        self.retrying_for(std::time::Duration::ZERO).json(&request).await.map(drop)
    }

    /// Deletes the object if it still has this UID and, if one is given, this resource version.
    pub async fn delete(
        &self,
        collection: &Collection,
        name: &str,
        uid: &str,
        version: Option<&str>,
    ) -> Result<Value, ClusterError> {
        let options = json!({"preconditions": {"uid": uid, "resourceVersion": version}});
        Ok(self.json(&Request { body: body(&options), ..collection.request("delete", name, &[]) }).await?.0)
    }
}

pub(crate) struct Page {
    pub items: Vec<Value>,
    pub version: String,
    /// Empty after the last page.
    pub next: String,
}

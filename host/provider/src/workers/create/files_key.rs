//! Tells a repeated create from one with other files, by a digest that the readers of pods and Events can't try guesses against.

use base64::{Engine, prelude::BASE64_STANDARD};
use hodei_k8s_cluster::{ClusterError, ClusterErrorKind as Kind, Collection};
use hodei_k8s_core::{object::names, pod, status::PodFacts, value::Digest};
use ring::hmac;
use serde_json::{Value, json};
use tokio::time::{Duration, Instant, sleep};
use uuid::Uuid;

use super::Creator;
use crate::{Name, ProviderError, WorkerSpec};

const PAUSE: Duration = Duration::from_millis(250);

/// A namespace's key, as its Secret holds it.
struct FilesKey(String);

impl FilesKey {
    /// The text for [`names::FILES`]. The id goes into it, so that two workers' digests don't show that their files are the same.
    fn digest(&self, spec: &WorkerSpec) -> String {
        let files = Digest::of_json(json!([spec.id, pod::file_data(spec)]));
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, self.0.as_bytes()), files.as_bytes());
        format!("{}:{}", self.name(), BASE64_STANDARD.encode(tag))
    }

    fn name(&self) -> String {
        Digest::of(&self.0).short()
    }

    /// One that was made with another key says nothing.
    fn rules_out(&self, digest: &str, spec: &WorkerSpec) -> bool {
        digest.starts_with(&self.name()) && digest != self.digest(spec)
    }
}

impl Creator {
    /// Notes the digest of the request's files on its `pod`, if it has any.
    pub(super) async fn note_files(
        &self,
        pod: &mut Value,
        spec: &WorkerSpec,
        namespace: &Name,
    ) -> Result<(), ProviderError> {
        if !spec.files.is_empty()
            && let Some(key) = self.files_key(namespace).await?
        {
            pod["metadata"]["annotations"][names::FILES] = key.digest(spec).into();
        }
        Ok(())
    }

    /// Whether the worker is known to have been given files with other content.
    pub(super) async fn has_other_files(
        &self,
        facts: &PodFacts,
        spec: &WorkerSpec,
    ) -> Result<bool, ProviderError> {
        let Some(digest) = &facts.files_digest else { return Ok(false) };
        Ok(self.files_key(&facts.namespace).await?.is_some_and(|key| key.rules_out(digest, spec)))
    }

    /// `None` if the cluster forbids it. A webhook's words may quote the Secret, so no error is logged or passed on.
    async fn files_key(&self, namespace: &Name) -> Result<Option<FilesKey>, ProviderError> {
        let deadline = Instant::now() + self.runtime.settings.api.retry_for;
        loop {
            match self.read_or_make_key(namespace).await {
                Ok(secret) => return Ok(secret["data"]["key"].as_str().map(|key| FilesKey(key.into()))),
                Err(error) if error.kind() == Kind::Quota || !error.kind().is_transient() => return Ok(None),
                Err(_) if Instant::now() < deadline => sleep(PAUSE).await,
                Err(_) => {
                    return Err(ProviderError::Overloaded(format!(
                        "Secret {} in namespace {namespace} can't be read or made just now: try again",
                        names::FILES_KEY
                    )));
                }
            }
        }
    }

    async fn read_or_make_key(&self, namespace: &Name) -> Result<Value, ClusterError> {
        let (cluster, secrets) =
            (self.tracker.cluster.retrying_for(Duration::ZERO), Collection::core("secrets", namespace));
        // The provider has no right to `get` Secrets. A patch that changes nothing is answered with this one.
        let read = async || cluster.patch(&secrets, names::FILES_KEY, &json!({}), &[]).await;
        match read().await {
            Err(error) if error.kind() == Kind::NotFound => {}
            found => return found,
        }
        let key = format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        let secret = json!({"metadata": {"name": names::FILES_KEY, "labels": {"app.kubernetes.io/managed-by": "hodei-k8s"}}, "immutable": true, "stringData": {"key": key}});
        match cluster.create(&secrets, &secret, &[key]).await {
            Err(error) if error.kind() == Kind::AlreadyExists => read().await,
            made => made.map(|(secret, _)| secret),
        }
    }
}

#[test]
fn a_digest_shows_other_content_only_to_the_holder_of_its_key() {
    let [key, other] = ["a", "b"].map(|key| FilesKey(key.into()));
    let mut spec = WorkerSpec::new("busybox");
    spec.files.insert("/a".into(), crate::File::new("1"));
    let (digest, mut edited, mut sibling) = (key.digest(&spec), spec.clone(), spec.clone());
    edited.files.insert("/a".into(), crate::File::new("2"));
    sibling.id = crate::WorkerId::random();
    assert_eq!([key.rules_out(&digest, &spec), key.rules_out(&digest, &edited)], [false, true]);
    assert!(!other.rules_out(&digest, &edited) && key.digest(&sibling) != digest);
}

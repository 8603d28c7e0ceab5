//! Bounds the calls that are under way. Each has a connection, so a slow API server would otherwise cost memory and open files.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use hodei_k8s_core::{config::ApiSettings, value::Name};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

/// Calls of one kind at once, unless `api.concurrentCreates` is higher.
const AT_ONCE: usize = 64;

/// A namespace, a resource with its subresource, and a verb. Calls that hang, as behind a broken webhook, hold up only those like them.
pub(crate) type Kind = (Option<Name>, String, &'static str);

pub(crate) struct Concurrency {
    limit: usize,
    kinds: Mutex<HashMap<Kind, Weak<Semaphore>>>,
}

impl Concurrency {
    pub fn new(settings: &ApiSettings) -> Self {
        Self { limit: AT_ONCE.max(settings.concurrent_creates.get() as usize), kinds: Mutex::default() }
    }

    /// Waits until such a call may begin. It counts until the answer is dropped.
    pub async fn enter(&self, kind: Kind) -> Option<OwnedSemaphorePermit> {
        let mut kinds = self.kinds.lock().await;
        let places = kinds.get(&kind).and_then(Weak::upgrade).unwrap_or_else(|| {
            let places = Arc::new(Semaphore::new(self.limit));
            kinds.retain(|_, places| places.strong_count() > 0);
            kinds.insert(kind, Arc::downgrade(&places));
            places
        });
        drop(kinds);
        places.acquire_owned().await.ok()
    }
}

#[cfg(test)]
mod tests {
    use std::{convert::Infallible, future::pending};

    use kube::client::Body;
    use serde_json::json;
    use tokio::sync::watch;

    use super::*;
    use crate::{Cluster, ClusterErrorKind, Collection};

    #[tokio::test(start_paused = true)]
    async fn calls_that_hang_are_bounded_and_hold_up_no_other_kind() {
        let hanging = watch::Sender::new(0);
        let count = hanging.clone();
        let server = tower::service_fn(move |request: http::Request<Body>| {
            let count = count.clone();
            async move {
                if request.uri().path().ends_with("/events") {
                    count.send_modify(|count| *count += 1);
                    pending::<()>().await;
                }
                Ok::<_, Infallible>(http::Response::new(Body::from(b"{}".to_vec())))
            }
        });
        let mut settings = ApiSettings::default();
        settings.retry_for = std::time::Duration::ZERO;
        let cluster = Cluster::new(kube::Client::new(server, "default"), &settings, Arc::new(|_, _, _| {}));
        let create = async move |plural| {
            cluster.create(&Collection::core(plural, &Name::default()), &json!({}), &[]).await
        };
        for _ in 0..3 * AT_ONCE {
            let create = create.clone();
            tokio::spawn(async move { create("events").await });
        }
        hanging.subscribe().wait_for(|count| *count >= AT_ONCE).await.unwrap();
        create("pods").await.unwrap();
        let late = create("events").await.unwrap_err();
        assert_eq!((late.kind(), late.is_in_doubt()), (ClusterErrorKind::Throttled, false));
        assert_eq!(*hanging.borrow(), AT_ONCE);
    }
}

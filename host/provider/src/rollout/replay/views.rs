//! The cluster while a call is recorded, and while it is repeated.

use std::sync::Arc;

use futures::future::BoxFuture;
use hodei_k8s_sandbox::{Answer, ClusterView, Query};
use parking_lot::Mutex;

/// Notes the first answer to each query. A guest that asks for more than this is cut short in the record.
const MAX_ANSWERS: usize = 64;

pub(super) struct RecordingView {
    live: Arc<dyn ClusterView>,
    answers: Mutex<Vec<(Query, Answer)>>,
}

impl RecordingView {
    pub fn new(live: Arc<dyn ClusterView>) -> Self {
        Self { live, answers: Mutex::default() }
    }

    pub fn take(&self) -> Vec<(Query, Answer)> {
        std::mem::take(&mut self.answers.lock())
    }

    fn note(&self, query: &Query, answer: &Answer) {
        let mut answers = self.answers.lock();
        if answers.len() < MAX_ANSWERS && answers.iter().all(|(known, _)| known != query) {
            answers.push((query.clone(), answer.clone()));
        }
    }
}

impl ClusterView for RecordingView {
    fn is_live(&self) -> bool {
        self.live.is_live()
    }

    fn cached(&self, query: &Query) -> Option<Answer> {
        self.live.cached(query).inspect(|answer| self.note(query, answer))
    }

    fn fetch(self: Arc<Self>, query: Query) -> BoxFuture<'static, Answer> {
        Box::pin(async move {
            let answer = self.live.clone().fetch(query.clone()).await;
            self.note(&query, &answer);
            answer
        })
    }
}

/// Gives the recorded answers, then those in a live view's caches. It never calls the API server.
pub(super) struct Playback {
    recorded: Vec<(Query, Answer)>,
    live: Option<Arc<dyn ClusterView>>,
    unanswered: Mutex<Option<Query>>,
}

impl Playback {
    pub fn new(recorded: Vec<(Query, Answer)>, live: Option<Arc<dyn ClusterView>>) -> Self {
        Self { recorded, live, unanswered: Mutex::default() }
    }

    /// The first query that it had no answer to.
    pub fn unanswered(&self) -> Option<Query> {
        self.unanswered.lock().clone()
    }
}

impl ClusterView for Playback {
    fn cached(&self, query: &Query) -> Option<Answer> {
        let recorded =
            self.recorded.iter().find(|(asked, _)| asked == query).map(|(_, answer)| answer.clone());
        recorded.or_else(|| self.live.as_ref()?.cached(query))
    }

    fn fetch(self: Arc<Self>, query: Query) -> BoxFuture<'static, Answer> {
        self.unanswered.lock().get_or_insert(query);
        Box::pin(std::future::ready(Err("the recording has no answer to this".into())))
    }
}

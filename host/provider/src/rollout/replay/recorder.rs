//! Writes recorded calls to the store, off the hot path. Each plugin has two files, of which the older is dropped.

use std::{io, sync::Arc};

use hodei_k8s_sandbox::{Store, StoreFolder};
use tokio::sync::{mpsc, oneshot};

use super::RecordedCall;
use crate::{PluginId, ProviderError, rollout::history_store::file_name, runtime::blocking};

/// Calls that may wait to be written. More are left out.
const BACKLOG: usize = 1024;
const FILES: [&str; 2] = ["older.jsonl", "newer.jsonl"];

enum Task {
    Write(Arc<RecordedCall>),
    Flush(oneshot::Sender<()>),
}

pub(crate) struct Recorder {
    tasks: mpsc::Sender<Task>,
    files: Arc<Files>,
}

struct Files {
    store: Arc<Store>,
    scope: String,
    size: u64,
}

impl Files {
    fn write(&self, call: &RecordedCall) -> io::Result<()> {
        // The newline comes first, so that a line which a crash cut short spoils no other.
        let line = [b"\n", &*serde_json::to_vec(&call.without_logs())?].concat();
        let [older, newer] = FILES.map(|ending| file_name(&self.scope, &call.plugin, ending));
        if line.len() as u64 > self.size / 2 {
            return Err(io::Error::other("it is over half of `recordingSize`"));
        }
        if self.store.append(StoreFolder::Recordings, &newer, &[])? + line.len() as u64 > self.size / 2 {
            self.store.rename(StoreFolder::Recordings, &newer, &older)?;
        }
        self.store.append(StoreFolder::Recordings, &newer, &line).map(drop)
    }
}

impl Recorder {
    pub fn start(store: Arc<Store>, scope: String, size: usize) -> Self {
        let ((tasks, mut waiting), files) =
            (mpsc::channel(BACKLOG), Arc::new(Files { store, scope, size: size as u64 }));
        let recorder = Self { tasks, files: files.clone() };
        tokio::spawn(async move {
            let mut has_warned = false;
            while let Some(task) = waiting.recv().await {
                let (files, call) = match task {
                    Task::Write(call) => (files.clone(), call),
                    Task::Flush(done) => {
                        let _ = done.send(());
                        continue;
                    }
                };
                let error = blocking(move || files.write(&call)).await.err();
                error
                    .iter()
                    .filter(|_| !has_warned)
                    .for_each(|error| tracing::warn!("a call wasn't recorded: {error}"));
                has_warned = error.is_some();
            }
        });
        recorder
    }

    pub fn record(&self, call: Arc<RecordedCall>) {
        let _ = self.tasks.try_send(Task::Write(call));
    }

    /// Waits until the calls so far have been written.
    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let _ = self.tasks.send(Task::Flush(done)).await;
        let _ = flushed.await;
    }

    pub async fn read(&self, plugin: &PluginId) -> Result<Vec<u8>, ProviderError> {
        self.flush().await;
        let (files, id) = (self.files.clone(), plugin.clone());
        let read = move || {
            FILES
                .map(|ending| files.store.get(StoreFolder::Recordings, &file_name(&files.scope, &id, ending)))
        };
        let lines: Vec<u8> = blocking(read).await.into_iter().flatten().flatten().skip(1).collect();
        if lines.is_empty() {
            let advice = "set `record: true` on it, and create some workers";
            return Err(ProviderError::InvalidRequest(format!(
                "the store has no recording of plugin {plugin}: {advice}"
            )));
        }
        Ok(lines)
    }
}

//! Reads a container's log, over as many connections as it takes.

mod lines;

use std::time::Duration;

use futures::{Stream, stream};
use hodei_k8s_core::{object::items, value::Name};
use jiff::Timestamp;
use kube::client::Body;
use serde_json::Value;
use tokio::time::{Instant, sleep};

pub use self::lines::LogLine;
use self::lines::{Break, Lines};
use crate::{
    Cluster, ClusterError, ClusterErrorKind, Collection,
    transport::{Request, next_chunk},
};

/// The pause before a log is opened again.
const PAUSE: Duration = Duration::from_millis(250);
/// Connections in a row that may break without giving a line, unless the log is followed.
const MAX_BREAKS: u32 = 10;

/// A connection that has given this many bytes may have been behind, and so is replaced once it is quiet for a second.
const BACKLOG: (usize, Duration) = (256 << 10, Duration::from_secs(1));

/// Which log to read, and how much of it.
#[derive(Debug, Clone)]
pub struct LogQuery {
    /// The pod's namespace.
    pub namespace: Name,
    /// The pod's name.
    pub pod: String,
    /// The pod's UID, since a name can be used again.
    pub uid: String,
    /// The container.
    pub container: String,
    /// Only this many of the lines written so far.
    pub tail: Option<u32>,
    /// Only lines from this time on.
    pub since: Option<Timestamp>,
    /// Wait for the container to start, and go on until it ends.
    pub follow: bool,
}

#[derive(PartialEq)]
enum Container {
    Waiting,
    Running,
    Exited,
    /// It has no log, and never will.
    Absent,
}

struct Reader {
    cluster: Cluster,
    pods: Collection,
    query: LogQuery,
    lines: Lines,
    body: Option<Body>,
    /// The connection under way gives all that is wanted, if it ends properly.
    is_last: bool,
    is_done: bool,
    breaks: u32,
    /// How many bytes the connection under way has given.
    received: usize,
    /// How the last one ended. `None` before the first.
    ended: Option<Break>,
}

impl Cluster {
    /// The lines of a log, in bounded memory. One that hasn't begun is empty, unless it is followed.
    pub fn logs(
        &self,
        mut query: LogQuery,
    ) -> impl Stream<Item = Result<LogLine, ClusterError>> + Send + use<> {
        // A later connection has to begin where this one did, and no line will mark the place.
        if query.follow && query.tail == Some(0) {
            (query.tail, query.since) = (None, query.since.max(Some(Timestamp::now())));
        }
        let reader = Reader {
            cluster: self.clone(),
            pods: Collection::core("pods", &query.namespace),
            query,
            lines: Lines::default(),
            body: None,
            is_last: false,
            is_done: false,
            breaks: 0,
            received: 0,
            ended: None,
        };
        stream::try_unfold(reader, |mut reader| async { Ok(reader.next().await?.map(|line| (line, reader))) })
    }
}

impl Reader {
    async fn next(&mut self) -> Result<Option<LogLine>, ClusterError> {
        loop {
            match self.lines.ready.pop_front() {
                Some(line) if !line.is_gap && self.query.since.is_some_and(|since| line.time < since) => {}
                Some(line) => {
                    self.breaks = 0;
                    return Ok(Some(line));
                }
                None if self.is_done => return Ok(None),
                None if self.body.is_some() => self.read().await?,
                None => match self.connect().await {
                    Err(error) if self.query.follow && error.kind() == ClusterErrorKind::Unreachable => {
                        sleep(PAUSE).await;
                    }
                    result => result?,
                },
            }
        }
    }

    async fn read(&mut self) -> Result<(), ClusterError> {
        let Some(body) = &mut self.body else { return Ok(()) };
        // A quiet container can't be told from a dead connection, and connecting again loses nothing.
        let was_behind = self.received >= BACKLOG.0;
        let patience = match was_behind {
            _ if self.is_last => self.cluster.timeout,
            true => BACKLOG.1,
            false => self.cluster.timeout * 4,
        };
        let deadline = Instant::now() + patience;
        match next_chunk(body, deadline).await {
            Ok(Some(bytes)) => {
                self.received += bytes.len();
                self.lines.feed(&bytes);
            }
            Ok(None) if self.is_last => {
                self.lines.end_line();
                let is_refused = self.lines.has_complaint;
                self.finish(is_refused.then_some("its node couldn't read all of the log"));
            }
            Err(why) if !self.query.follow && self.breaks >= MAX_BREAKS => {
                return Err(self.request(None).broken(why));
            }
            end => {
                let is_cut =
                    self.lines.has_complaint || (end.is_err() && (self.is_last || Instant::now() < deadline));
                self.ended = Some(if is_cut {
                    Break::Cut
                } else if was_behind {
                    Break::Behind
                } else {
                    Break::Idle
                });
                // While lines are pouring out, each moment without a connection risks a rotation.
                if was_behind { self.body = None } else { self.pause().await }
            }
        }
        Ok(())
    }

    async fn pause(&mut self) {
        (self.body, self.breaks) = (None, self.breaks.saturating_add(1));
        sleep(PAUSE).await;
    }

    async fn connect(&mut self) -> Result<(), ClusterError> {
        let pod = self.cluster.get(&self.pods, &self.query.pod).await?.unwrap_or_default();
        let container = self.container(&pod);
        self.is_last = !self.query.follow || container == Container::Exited;
        match container {
            Container::Waiting if self.query.follow => sleep(PAUSE * 2).await,
            Container::Absent if self.ended.is_some_and(|how| how != Break::Idle) => {
                self.finish(Some("the pod went before its log had been read"))
            }
            Container::Waiting | Container::Absent => self.finish(None),
            Container::Running | Container::Exited => {
                let resume = self.lines.restart(self.ended.unwrap_or(Break::Idle), Timestamp::now());
                self.received = 0;
                match self.cluster.open(&self.request(resume)).await {
                    Ok(body) => self.body = Some(body),
                    // A kubelet that has just restarted knows no pod yet. The next round shows if it has gone.
                    Err(error) if error.kind() == ClusterErrorKind::NotFound => match container {
                        _ if self.breaks < MAX_BREAKS || !self.is_last => self.pause().await,
                        Container::Running => return Err(error),
                        _ => self.lose_log(),
                    },
                    Err(error) if is_cleared_away(&error) => self.lose_log(),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    /// The node has no log any more. Only a connection that came to its end can have given all of it.
    fn lose_log(&mut self) {
        let is_whole = self.ended == Some(Break::Idle);
        self.finish((!is_whole).then_some("the node has removed the log"));
    }

    /// No more can be read, so what there is of the last line is all of it. `loss` says why more may have been written.
    fn finish(&mut self, loss: Option<&str>) {
        self.lines.end_line();
        match loss {
            Some(why) => self.lines.add_gap(&format!("lines may be missing, since {why}"), Timestamp::now()),
            None => self.lines.check_continuity(None),
        }
        self.is_done = true;
    }

    fn container(&self, pod: &Value) -> Container {
        let status = &pod["status"];
        let mut statuses = items(&status["containerStatuses"]).chain(items(&status["initContainerStatuses"]));
        let own = statuses.find(|status| status["name"] == self.query.container).unwrap_or(&Value::Null);
        let is = |name: &str| own["state"][name].is_object();
        let is_over = status["phase"] == "Failed" || hodei_k8s_core::object::is_deleting(pod);
        match () {
            () if pod["metadata"]["uid"] != self.query.uid => Container::Absent,
            () if is("running") => Container::Running,
            () if is("terminated") => Container::Exited,
            // Between a sidecar's runs, the kubelet gives the log of the last.
            () if own["lastState"]["terminated"].is_object() && (is_over || !self.query.follow) => {
                Container::Exited
            }
            () if is_over => Container::Absent,
            () => Container::Waiting,
        }
    }

    fn request(&self, resume: Option<Timestamp>) -> Request<'_> {
        let since = resume.or(self.query.since).map(|time| format!("{time:.0}")).unwrap_or_default();
        let tail = self.query.tail.filter(|_| resume.is_none()).map(|lines| lines.to_string());
        let parameters = [
            ("container", self.query.container.as_str()),
            ("timestamps", "true"),
            ("follow", if self.is_last { "" } else { "true" }),
            ("sinceTime", &since),
            ("tailLines", &tail.unwrap_or_default()),
        ];
        Request {
            subresource: Some("log"),
            ..self.pods.request("get", &format!("{}/log", self.query.pod), &parameters)
        }
    }
}

/// The kubelet has removed the container, and its log with it.
fn is_cleared_away(error: &ClusterError) -> bool {
    let says = |words: &str| error.to_string().contains(words);
    error.kind() == ClusterErrorKind::Invalid && (says("is terminated") || says("is not available"))
}

//! Every Kubernetes call of hodei-k8s.
//!
//! Objects travel as JSON, so fields newer than this crate survive and no reply is ever logged. This
//! crate is internal, and only what `hodei-k8s` re-exports is stable.

mod collection;
mod concurrency;
mod connect;
mod credential_helper;
mod error;
mod exec;
mod logs;
mod objects;
mod reply;
mod transport;
mod watch;

pub use collection::Collection;
pub use connect::connect;
pub use error::{ClusterError, ClusterErrorKind, blame_plugins};
pub use exec::{ExecOutput, Stdin, command_query};
pub use logs::{LogLine, LogQuery};
pub use transport::{Cluster, Observer};
pub use watch::Change;

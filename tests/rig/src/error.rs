/// Why the rig couldn't do as asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The test wasn't started beside a throwaway cluster.
    #[error("HODEI_TEST_KUBECONFIG isn't set: run this test with ./x test")]
    NoCluster,
    /// The kubeconfig is missing or unusable.
    #[error(transparent)]
    Kubeconfig(#[from] kube::config::KubeconfigError),
    /// An API call failed.
    #[error(transparent)]
    Api(#[from] kube::Error),
    /// A socket or file failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The named node isn't in this set.
    #[error("{0:?} isn't one of this set's nodes")]
    UnknownNode(String),
    /// The named pod is unscheduled, or on a node of another set.
    #[error("pod {0} isn't bound to one of this set's nodes")]
    ForeignPod(String),
    /// The cluster didn't get to the named state.
    #[error("gave up waiting for {0}")]
    TimedOut(String),
}

/// The rig's results.
pub type Result<T> = std::result::Result<T, Error>;

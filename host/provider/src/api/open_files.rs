//! How many files a provider needs to have open, and how many this process may.

/// How many ConfigMaps are watched for plugins, in all.
pub(crate) const MAX_WATCHED_CONFIG_MAPS: usize = 128;

/// For calls to the API server, the watches that every provider has, the store and the compiler.
const FIXED: usize = 128;

/// A process's limit on open files, beside what its provider needs of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenFiles {
    /// The soft limit.
    pub limit: usize,
    /// What the provider's watches and calls may take.
    pub needed: usize,
    namespaces: usize,
}

impl OpenFiles {
    /// For a provider whose workers run in this many namespaces.
    pub fn for_namespaces(namespaces: usize) -> Self {
        #[cfg(unix)]
        let limit = rlimit::Resource::NOFILE.get_soft().ok().and_then(|limit| limit.try_into().ok());
        #[cfg(not(unix))]
        let limit = None;
        // Pods and Events are watched in each.
        Self {
            limit: limit.unwrap_or(usize::MAX),
            needed: FIXED + MAX_WATCHED_CONFIG_MAPS + 2 * namespaces,
            namespaces,
        }
    }

    /// Whether not even the watches fit.
    pub(crate) fn is_far_too_low(&self) -> bool {
        self.limit < 2 * self.namespaces + FIXED / 4
    }

    /// What to tell the operator, if the limit is too low.
    pub fn problem(&self) -> Option<String> {
        let Self { limit, needed, namespaces } = *self;
        (limit < needed + FIXED).then(|| {
            format!(
                "the limit on open files is {limit}, and {namespaces} namespaces with their calls need {}: raise it, as with `ulimit -n {}`",
                needed + FIXED,
                (needed * 4).next_power_of_two()
            )
        })
    }
}

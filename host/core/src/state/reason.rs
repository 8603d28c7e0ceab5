use std::{fmt, str::FromStr};

use crate::{
    text::quoted,
    value::{InvalidValue, serde_as_text},
};

/// Each reason: its meaning, whether it is retryable, and the next step.
macro_rules! reasons {
    ($($(#[$doc:meta])* $name:ident, $retryable:literal, $next:literal;)*) => {
        /// Why a worker waits or has ended, in a word.
        #[derive(Debug, Clone, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Reason {
            $($(#[$doc])* $name,)*
            /// One that a plugin named. Parse its text to make one.
            #[non_exhaustive]
            Custom(String),
        }

        impl Reason {
            const KNOWN: &[Self] = &[$(Self::$name),*];

            /// The reason as text, such as `OutOfMemory`.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$name => stringify!($name),)*
                    Self::Custom(name) => name,
                }
            }

            pub(crate) fn is_retryable(&self) -> bool {
                match self {
                    $(Self::$name => $retryable,)*
                    Self::Custom(_) => false,
                }
            }

            pub(crate) fn next_step(&self, retryable: bool) -> &'static str {
                match self {
                    $(Self::$name => $next,)*
                    Self::Custom(_) if retryable => "send the request again",
                    Self::Custom(_) => "read its logs",
                }
            }
        }
    };
}

reasons! {
    /// The worker exited with 0.
    Completed, false, "there is nothing to do";
    /// The worker exited with another code.
    Failed, false, "read its logs";
    /// The worker or an init container was killed for its use of memory.
    OutOfMemory, false, "raise its memory limit, or make the job use less";
    /// The command couldn't start.
    StartError, false, "check that the command exists in the image and can be executed";
    /// An init container failed.
    InitFailed, false, "read that container's logs";
    /// The image's name is malformed, or it is absent under the pull policy `Never`.
    ImageInvalid, false, "correct the image's name or its pull policy";
    /// Pulls of an image keep failing.
    ImageUnavailable, true, "check the image's name, the registry and the pull secret";
    /// A Secret or ConfigMap is missing, or the container's user was refused.
    ConfigError, false, "create what is missing, or correct the pod";
    /// A volume can't be mounted.
    MountFailed, false, "create what the volume needs, or remove the volume";
    /// It wasn't ready in time, for any other cause.
    StartTimeout, true, "send the request again, or raise `timeouts.start` if it was only slow";
    /// The worker runs, and another container of its pod has failed. That alone doesn't end it.
    SidecarFailed, true, "check that container's image, memory limit and logs";
    /// No node takes it.
    Unschedulable, true, "ask for less, loosen its placement, or add nodes";
    /// A scheduling gate holds it.
    Gated, true, "check the controller that should lift the gate";
    /// It waits for quota, or while a plugin defers it.
    Queued, true, "wait for its turn, or destroy it";
    /// It waited in the queue for longer than `timeouts.queue`.
    QueueTimeout, true, "send the request again, or raise the quota or `timeouts.queue`";
    /// While it waited in the queue, its tenant's limits, quota or plugins came to rule it out.
    Refused, false, "change the request, or what refused it";
    /// The kubelet refused it, or a fault of the node's kept it from starting.
    NodeRejected, true, "send the request again";
    /// It overran its own storage limit.
    Evicted, false, "raise its disk limit, or make the job write less";
    /// A drain, preemption, node pressure or shutdown ended it.
    Disrupted, true, "the job isn't at fault, so send the request again";
    /// It outlived its maximum lifetime.
    DeadlineExceeded, false, "raise its maximum lifetime, or make the job shorter";
    /// It stayed idle for longer than its idle timeout.
    IdleTimeout, false, "create another worker when there is a job for it";
    /// It is older than its pool's `expireAfter`.
    Expired, false, "there is nothing to do";
    /// Its pool would make another pod today.
    Drifted, false, "there is nothing to do";
    /// It is idle, and its pool has enough without it.
    Empty, false, "there is nothing to do";
    /// It is idle, and would be better on another node.
    Underutilized, false, "there is nothing to do";
    /// Its node is going away.
    Interrupted, true, "create another worker when there is a job for it";
    /// Its node went silent.
    NodeLost, true, "check the node, and send the request again";
    /// Someone else deleted its pod.
    Gone, true, "find out who deletes pods here, and send the request again";
    /// The control plane destroyed it.
    Destroyed, false, "there is nothing to do";
}

impl FromStr for Reason {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let is_word = text.len() <= 63
            && text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric());
        match Self::KNOWN.iter().find(|known| known.as_str() == text) {
            Some(known) => Ok(known.clone()),
            None if is_word => Ok(Self::Custom(text.to_owned())),
            None => Err(InvalidValue(format!(
                "{} isn't a reason: use one word of up to 63 letters and digits, such as NetworkFlake",
                quoted(text)
            ))),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

serde_as_text!(Reason);

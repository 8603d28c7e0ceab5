use hodei_k8s_core::text;
use oci_client::errors::{OciDistributionError as Oci, OciErrorCode};

/// Why a pull or a push failed. No message holds a credential.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RegistryError {
    /// The registry is down, or out of reach.
    #[error("can't reach the registry: {0}")]
    Unreachable(String),
    /// It has no such artifact.
    #[error("the registry doesn't have it: check the name and the tag")]
    NotFound,
    /// It wants other credentials.
    #[error("the registry refused access: log in with `docker login`, or set `registry.dockerConfig`")]
    Unauthorized,
    /// What it sent doesn't match its digest.
    #[error("what the registry sent doesn't match its digest: it is damaged or has been tampered with")]
    Tampered,
    /// Anything else.
    #[error("{0}")]
    Other(String),
}

fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    let deepest = std::iter::successors(Some(error), |error| error.source()).last();
    text::message(&deepest.map(ToString::to_string).unwrap_or_default())
}

impl RegistryError {
    pub(crate) fn of_status(code: u16) -> Self {
        match code {
            401 | 403 => Self::Unauthorized,
            404 => Self::NotFound,
            429 | 500.. => Self::Unreachable(format!("HTTP {code}")),
            _ => Self::Other(format!("the registry answered HTTP {code}")),
        }
    }

    fn of_request(error: &reqwest::Error) -> Self {
        match cause(error) {
            cause if cause.contains("certificate") => {
                Self::Other(format!("{cause}: name the registry's authority in `registry.caFile`"))
            }
            cause => error.status().map_or(Self::Unreachable(cause), |code| Self::of_status(code.into())),
        }
    }
}

impl From<reqwest::Error> for RegistryError {
    fn from(error: reqwest::Error) -> Self {
        // A redirect's address may hold a signature.
        Self::of_request(&error.without_url())
    }
}

impl From<Oci> for RegistryError {
    fn from(error: Oci) -> Self {
        use OciErrorCode::{
            BlobUnknown, Denied, ManifestUnknown, NameUnknown, NotFound, Toomanyrequests, Unauthorized,
        };
        let (cause, of_status) = (cause(&error), Self::of_status);
        match &error {
            Oci::DigestError(_) => Self::Tampered,
            Oci::ImageManifestNotFoundError(_) => Self::NotFound,
            Oci::AuthenticationFailure(reply) if is_outage(reply) => {
                Self::Unreachable("its token service fails".into())
            }
            // These quote the token service's reply.
            Oci::UnauthorizedError { .. }
            | Oci::AuthenticationFailure(_)
            | Oci::RegistryTokenDecodeError(_) => Self::Unauthorized,
            Oci::ServerError { code, .. } => of_status(*code),
            Oci::RegistryError { envelope, .. } => match envelope.errors.first().map(|error| &error.code) {
                Some(BlobUnknown | ManifestUnknown | NameUnknown | NotFound) => Self::NotFound,
                Some(Denied | Unauthorized) => Self::Unauthorized,
                Some(Toomanyrequests) => of_status(429),
                _ => Self::Other(text::message(&format!("the registry refused: {envelope}"))),
            },
            Oci::RequestError(error) => Self::of_request(error),
            _ => Self::Other(cause),
        }
    }
}

/// The client keeps only the body of a token service's refusal, and not its status.
fn is_outage(reply: &str) -> bool {
    let signs = [
        "unavailable",
        "gateway",
        "server error",
        "toomanyrequests",
        "too many requests",
        "timeout",
        "upstream",
    ];
    reply.trim().is_empty() || signs.iter().any(|sign| reply.to_lowercase().contains(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_service_that_is_down_has_refused_nobody() {
        let error = |reply: &str| RegistryError::from(Oci::AuthenticationFailure(reply.into()));
        for reply in ["<h1>503 Service Unavailable</h1>", "no healthy upstream", ""] {
            assert!(matches!(error(reply), RegistryError::Unreachable(_)), "{reply}");
        }
        assert_eq!(error("incorrect username or password"), RegistryError::Unauthorized);
    }
}

/// The port of Hodei's server, for an address that says nothing of it.
const AGENT_PORT: u16 = 9090;

/// What an agent's `serverAddress` says beside its host. It may be a URL, or only a host with or without a port.
pub(crate) struct ServerAddress {
    is_encrypted: bool,
    /// The one that it names, or else its scheme's, or else the agent's default.
    pub port: u16,
}

impl ServerAddress {
    pub fn read(address: &str) -> Self {
        let (scheme, rest) = address.split_once("://").unwrap_or(("", address));
        let named = rest.split('/').next().and_then(|host| host.rsplit_once(':')?.1.parse().ok());
        let is_encrypted = ["https", "grpcs"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
        let usual = is_encrypted.then_some(443).or(scheme.eq_ignore_ascii_case("http").then_some(80));
        Self { is_encrypted, port: named.or(usual).unwrap_or(AGENT_PORT) }
    }

    pub fn protocol(&self) -> &'static str {
        if self.is_encrypted { "https" } else { "http" }
    }
}

//! One pull or push: a client for one repository, under one deadline.

use std::{net::IpAddr, time::Duration};

use hodei_k8s_core::{
    config::RegistrySettings,
    value::{Digest, OciRef, duration},
};
use oci_client::{
    Client, Reference,
    client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol},
    manifest::{IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE},
};
use serde_json::Value;
use tokio::time::Instant;

use crate::{RegistryError, credentials, download::Downloads};

/// A plugin's manifest has under 1 KiB, and an index of signatures a few hundred bytes for each.
pub(crate) const MAX_MANIFEST: usize = 1 << 20;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection to the repository of one artifact.
pub struct Session {
    /// For pushing.
    pub(crate) client: Client,
    pub(crate) downloads: Downloads,
    pub(crate) artifact: OciRef,
    began: Instant,
    timeout: Duration,
}

/// Plain HTTP never leaves the machine.
fn is_local(host: &str) -> bool {
    let name = host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).map_or(host, |(name, _)| name);
    name == "localhost"
        || name.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// The clients for pushing and for pulling, and their scheme.
fn clients(
    settings: &RegistrySettings,
    host: &str,
) -> Result<(Client, reqwest::Client, &'static str), String> {
    let mut config = ClientConfig {
        connect_timeout: Some(CONNECT_TIMEOUT),
        user_agent: "hodei-k8s",
        // As oras does. Some registries refuse chunks, and some keep only the last.
        use_monolithic_push: true,
        ..Default::default()
    };
    if let Some(path) = &settings.ca_file {
        let pem = std::fs::read_to_string(path)
            .map_err(|error| format!("can't read {}: {error}", path.display()))?;
        const END: &str = "-----END CERTIFICATE-----";
        let each = pem.split_inclusive(END).filter(|block| block.ends_with(END));
        config.extra_root_certificates = each
            .map(|block| Certificate { encoding: CertificateEncoding::Pem, data: block.into() })
            .collect();
        if config.extra_root_certificates.is_empty() {
            return Err(format!("{} holds no PEM certificate", path.display()));
        }
    } else if is_local(host) {
        config.protocol = ClientProtocol::Http;
    }
    choose_cryptography();
    // The client also builds a default one, even when it is given authorities, and panics if that fails.
    if reqwest::Client::builder().build().is_err() {
        return Err(
            "the system has no CA certificates: install them, or name a PEM file in SSL_CERT_FILE".into()
        );
    }
    let broken = |error: RegistryError| format!("can't set up TLS: {error}");
    let authorities =
        config.extra_root_certificates.iter().map(|it| reqwest::Certificate::from_pem(&it.data));
    let puller = authorities.collect::<Result<Vec<_>, _>>().and_then(|authorities| {
        let builder =
            reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).user_agent(config.user_agent);
        builder.tls_certs_merge(authorities).build()
    });
    let scheme = if config.protocol == ClientProtocol::Http { "http" } else { "https" };
    let pusher = Client::try_from(config).map_err(|error| broken(error.into()))?;
    Ok((pusher, puller.map_err(|error| broken(error.into()))?, scheme))
}

/// What rustls would choose by itself. An embedder's earlier choice stands.
pub fn choose_cryptography() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    #[expect(deprecated, reason = "it is the provider that kube brings")]
    let provider = rustls::crypto::ring::default_provider();
    let _ = provider.clone().install_default();
    provider.into()
}

impl Session {
    /// Reads the credentials and the authorities. No request is made yet.
    pub async fn open(settings: &RegistrySettings, artifact: &OciRef) -> Result<Self, RegistryError> {
        let (began, timeout, settings) = (Instant::now(), settings.timeout, settings.clone());
        let host = artifact.repository().split('/').next().unwrap_or_default().to_owned();
        let read = move || -> Result<_, String> {
            Ok((clients(&settings, &host)?, credentials::find(settings.docker_config, &host)?))
        };
        let prepare = async {
            let (client, credentials) =
                tokio::task::spawn_blocking(read).await.map_err(|error| error.to_string())??;
            Ok((client, credentials.get().await?))
        };
        let ((client, puller, scheme), auth) = tokio::time::timeout(timeout, prepare)
            .await
            .unwrap_or_else(|_| Err("the credential helper didn't answer within `registry.timeout`".into()))
            .map_err(RegistryError::Other)?;
        let (host, name) = artifact.repository().split_once('/').unwrap_or_default();
        let reference = Reference::with_tag(host.into(), name.into(), String::new());
        let downloads =
            Downloads::new(puller, &format!("{scheme}://{}", reference.resolve_registry()), name, auth);
        Ok(Self { client, downloads, artifact: artifact.clone(), began, timeout })
    }

    pub(crate) async fn in_time<T, E: Into<RegistryError>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, RegistryError> {
        let late = |_| {
            RegistryError::Unreachable(format!(
                "it took over `registry.timeout` ({})",
                duration::print(self.timeout)
            ))
        };
        tokio::time::timeout_at(self.began + self.timeout, work).await.map_err(late)?.map_err(Into::into)
    }

    /// The artifact, by its tag.
    pub(crate) fn tagged(&self) -> Reference {
        let (host, name) = self.artifact.repository().split_once('/').unwrap_or_default();
        Reference::with_tag(host.into(), name.into(), self.artifact.tag().into())
    }

    /// A manifest, or an index of them.
    async fn document(&self, path: &str) -> Result<Vec<u8>, RegistryError> {
        let kinds = [OCI_IMAGE_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE].join(", ");
        let too_large = || {
            RegistryError::Other("its manifest is over 1 MiB: push it with `hodei-k8s plugin push`".into())
        };
        self.in_time(self.downloads.get(path, &kinds, MAX_MANIFEST)).await?.ok_or_else(too_large)
    }

    /// A manifest with the digest of its bytes, which is `digest` if that is given.
    pub(crate) async fn manifest(
        &self,
        digest: Option<Digest>,
        tag: &str,
    ) -> Result<(Value, Digest), RegistryError> {
        let name = digest.map_or_else(|| tag.to_owned(), |digest| format!("sha256:{digest}"));
        let bytes = self.document(&format!("manifests/{name}")).await?;
        let found = Digest::of(&bytes);
        if digest.is_some_and(|digest| digest != found) {
            return Err(RegistryError::Tampered);
        }
        Ok((serde_json::from_slice(&bytes).unwrap_or_default(), found))
    }

    /// The blob with this digest, which has at most `size` bytes.
    pub(crate) async fn blob(&self, digest: Digest, size: usize) -> Result<Vec<u8>, RegistryError> {
        let bytes = self.in_time(self.downloads.get(&format!("blobs/sha256:{digest}"), "*/*", size)).await?;
        bytes.filter(|bytes| Digest::of(bytes) == digest).ok_or(RegistryError::Tampered)
    }
}

/// The digest and size in a manifest's descriptor.
pub(crate) fn descriptor(value: &Value) -> Option<(Digest, usize)> {
    let digest = value["digest"].as_str()?.strip_prefix("sha256:")?.parse().ok()?;
    Some((digest, value["size"].as_u64()?.try_into().ok()?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_this_machine_is_local() {
        assert!(
            ["localhost", "localhost:5000", "127.0.0.1:5000", "[::1]:5000", "[::1]"]
                .into_iter()
                .all(super::is_local)
        );
        assert!(
            !["localhost.evil.example", "127.0.0.1.evil.example:5000", "10.0.0.1"]
                .into_iter()
                .any(super::is_local)
        );
    }
}

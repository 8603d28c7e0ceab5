//! A certificate that follows its files. No error quotes a file, since any may hold the key.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio_rustls::TlsAcceptor;

use crate::followed::Followed;

pub(crate) type Certificate = Arc<Followed<TlsAcceptor>>;

fn certificates(file: &Path, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let all = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    all.filter(|all| !all.is_empty()).ok_or(format!("{} has no PEM certificate", file.display()))
}

/// The files are the chain, its key, and perhaps the authorities of clients.
fn acceptor(files: &[PathBuf], contents: &[Vec<u8>]) -> Result<TlsAcceptor, String> {
    let (chain_file, key_file, cryptography) =
        (files[0].display(), files[1].display(), hodei_k8s_registry::choose_cryptography());
    let chain = certificates(&files[0], &contents[0])?;
    let key = PrivateKeyDer::from_pem_slice(&contents[1])
        .map_err(|_| format!("{key_file} has no unencrypted PEM key"))?;
    let clients = match files.get(2).zip(contents.get(2)) {
        None => WebPkiClientVerifier::no_client_auth(),
        Some((file, pem)) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(file, pem)?);
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots.into(), cryptography.clone()).build();
            verifier.map_err(|why| format!("{} can't be used as an authority: {why}", file.display()))?
        }
    };
    let config = ServerConfig::builder_with_provider(cryptography).with_safe_default_protocol_versions();
    let config =
        config.and_then(|config| config.with_client_cert_verifier(clients).with_single_cert(chain, key));
    Ok(Arc::new(config.map_err(|why| format!("{key_file} can't be used with {chain_file}: {why}"))?).into())
}

/// With `client_authority`, a client must show a certificate that is signed by one in that file.
pub(crate) fn load(
    (chain, key): (PathBuf, PathBuf),
    client_authority: Option<PathBuf>,
) -> Result<Certificate, String> {
    let files: Vec<_> = [chain, key].into_iter().chain(client_authority).collect();
    Followed::load("certificate", files.clone(), move |contents| acceptor(&files, contents))
}

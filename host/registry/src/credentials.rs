//! Docker's credentials, helpers included. They are read anew for each session.

use std::{env, fs::File, io, path::PathBuf};

use docker_credential::{CredentialRetrievalError as Failure, DockerCredential};
use hodei_k8s_core::text::quoted;
use oci_client::secrets::RegistryAuth;

fn default_file() -> Option<PathBuf> {
    let folder =
        env::var_os("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".docker")));
    Some(folder?.join("config.json")).filter(|file| file.exists())
}

/// The credentials for `host`. This blocks.
pub(crate) fn find(named: Option<PathBuf>, host: &str) -> Result<RegistryAuth, String> {
    let Some(path) = named.or_else(default_file) else { return Ok(RegistryAuth::Anonymous) };
    let file = File::open(&path).map_err(|error| format!("can't read {}: {error}", path.display()))?;
    let server = if host == "docker.io" { "https://index.docker.io/v1/" } else { host };
    match docker_credential::get_credential_from_reader(io::BufReader::new(file), server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(RegistryAuth::Basic(user, password)),
        // The user name under which Azure's registry takes a refresh token.
        Ok(DockerCredential::IdentityToken(token)) => {
            Ok(RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".into(), token))
        }
        Err(Failure::NoCredentialConfigured) => Ok(RegistryAuth::Anonymous),
        Err(Failure::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {
            Ok(RegistryAuth::Anonymous)
        }
        // A helper's output may hold the credential.
        Err(Failure::HelperFailure { helper, .. }) => {
            Err(format!("the credential helper {} failed", quoted(&helper)))
        }
        Err(Failure::HelperCommunicationError | Failure::MalformedHelperResponse) => Err(format!(
            "the credential helper that {} names can't be run, or gave no credentials",
            path.display()
        )),
        Err(_) => Err(format!("{} isn't valid: log in again with `docker login`", path.display())),
    }
}

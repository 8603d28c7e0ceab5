//! Reads from a registry within a size. The OCI client takes any manifest, token or error into memory whole.

use oci_client::secrets::RegistryAuth;
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url, header};
use serde_json::Value;

use crate::RegistryError;

const MAX_TOKEN_REPLY: usize = 64 << 10;

/// What the registry has asked to be sent with each request.
enum Proof {
    Password,
    Token(String),
}

/// Reads one repository.
pub(crate) struct Downloads {
    client: Client,
    /// Such as `https://host/v2/name`.
    base: String,
    /// The repository's name within its registry.
    name: String,
    pub auth: RegistryAuth,
    proof: std::sync::Mutex<Option<Proof>>,
}

/// The body, unless it is over `limit` bytes.
async fn body(mut reply: Response, limit: usize) -> Result<Option<Vec<u8>>, RegistryError> {
    if !reply.status().is_success() {
        return Err(RegistryError::of_status(reply.status().as_u16()));
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = reply.chunk().await? {
        if bytes.len() + chunk.len() > limit {
            return Ok(None);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Some(bytes))
}

impl Downloads {
    pub fn new(client: Client, origin: &str, name: &str, auth: RegistryAuth) -> Self {
        Self { client, base: format!("{origin}/v2/{name}"), name: name.into(), auth, proof: None.into() }
    }

    /// What is at `path` below the repository, or `None` if it is over `limit` bytes.
    pub async fn get(
        &self,
        path: &str,
        accept: &str,
        limit: usize,
    ) -> Result<Option<Vec<u8>>, RegistryError> {
        body(self.send(path, accept).await?, limit).await
    }

    /// The same for one page of a list, with the path of the next.
    pub async fn page(
        &self,
        path: &str,
        accept: &str,
        limit: usize,
    ) -> Result<(Option<Vec<u8>>, Option<String>), RegistryError> {
        let reply = self.send(path, accept).await?;
        let next = self.next_page(&reply);
        Ok((body(reply, limit).await?, next))
    }

    /// A link that leaves the repository isn't followed, since the credentials would go along.
    fn next_page(&self, reply: &Response) -> Option<String> {
        let links = reply.headers().get_all(header::LINK).iter().filter_map(|it| it.to_str().ok());
        let (target, _) = links
            .flat_map(|links| links.split('<'))
            .filter_map(|link| link.split_once('>'))
            .find(|(_, parameters)| parameters.replace('"', "").contains("rel=next"))?;
        let (base, next) = (Url::parse(&format!("{}/", self.base)).ok()?, reply.url().join(target).ok()?);
        next.as_str().strip_prefix(base.as_str()).map(str::to_owned)
    }

    async fn send(&self, path: &str, accept: &str) -> Result<Response, RegistryError> {
        let send = || {
            let request = self.client.get(format!("{}/{path}", self.base)).header(header::ACCEPT, accept);
            match self.proof.lock().as_deref() {
                Ok(Some(Proof::Token(token))) => request.bearer_auth(token),
                Ok(Some(Proof::Password)) => self.with_password(request),
                _ => request,
            }
            .send()
        };
        let mut reply = send().await?;
        // A host that the registry redirects to doesn't get to say where the password goes.
        if reply.status() == StatusCode::UNAUTHORIZED && reply.url().as_str().starts_with(&self.base) {
            let proof = self.answer(&reply).await?;
            self.proof.lock().into_iter().zip([proof]).for_each(|(mut known, new)| *known = Some(new));
            reply = send().await?;
        }
        Ok(reply)
    }

    fn with_password(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.auth {
            RegistryAuth::Basic(user, password) => request.basic_auth(user, Some(password)),
            _ => request,
        }
    }

    /// Meets the challenge in a refusal.
    async fn answer(&self, refusal: &Response) -> Result<Proof, RegistryError> {
        let texts =
            refusal.headers().get_all(header::WWW_AUTHENTICATE).iter().filter_map(|it| it.to_str().ok());
        let mut challenges = texts.flat_map(|text| http_auth::parse_challenges(text).unwrap_or_default());
        let Some(bearer) = challenges.find(|it| it.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(Proof::Password);
        };
        let parameter = |name: &str| {
            Some(bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1.to_unescaped())
        };
        let mut url = parameter("realm")
            .and_then(|realm| Url::parse(&realm).ok())
            .ok_or(RegistryError::Unauthorized)?;
        url.query_pairs_mut()
            .append_pair("scope", &format!("repository:{}:pull", self.name))
            .extend_pairs(parameter("service").map(|service| ("service", service)));
        let reply = self.with_password(self.client.get(url)).send().await?;
        let reply = match body(reply, MAX_TOKEN_REPLY).await {
            Err(RegistryError::Unreachable(_)) => {
                return Err(RegistryError::Unreachable("its token service fails".into()));
            }
            reply => reply
                .ok()
                .flatten()
                .and_then(|json| serde_json::from_slice::<Value>(&json).ok())
                .unwrap_or_default(),
        };
        let token = reply["token"].as_str().or(reply["access_token"].as_str());
        token.map(|token| Proof::Token(token.into())).ok_or(RegistryError::Unauthorized)
    }
}

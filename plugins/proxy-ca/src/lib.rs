//! Points every container at a proxy, and gives it a bundle of certificate authorities.

use std::collections::BTreeSet;

use hodei_plugin_sdk::{Container, Context, Error, Grants, Plugin, Pod, Result, export, json};
use schemars::JsonSchema;
use serde::Deserialize;

const VOLUME: &str = "ca-bundle";
const FOLDER: &str = "/etc/ca-bundle";
/// OpenSSL and Go, curl, Python's requests, Node.js and git each look at their own.
const CA_VARIABLES: [&str; 5] =
    ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"];
/// Clients in a pod dial the API server by its address, which the kubelet fills in.
const NEVER_PROXIED: [&str; 5] =
    ["localhost", "127.0.0.1", ".svc", ".cluster.local", "$(KUBERNETES_SERVICE_HOST)"];

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ProxyCa {
    /// The proxy for HTTP, such as http://proxy.example:3128.
    http_proxy: Option<String>,
    /// The proxy for HTTPS, if it is another.
    https_proxy: Option<String>,
    /// Hosts to reach directly, beside the pod itself, the cluster's services, its API server and the control plane.
    #[serde(default)]
    no_proxy: Vec<String>,
    /// Every authority to trust, the public ones included.
    ca_bundle: Option<Bundle>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Bundle {
    /// A ConfigMap in the worker's namespace, which the tenant's `limits.configMaps` must allow.
    config_map: String,
    /// Its key, if not ca.crt.
    key: Option<String>,
}

/// Programs differ in the case that they read.
fn spellings(name: &str) -> [String; 2] {
    [name.to_owned(), name.to_ascii_lowercase()]
}

fn host(address: &str) -> Option<&str> {
    let authority = address.split_once("://").map_or(address, |(_, rest)| rest).split('/').next()?;
    authority.strip_prefix('[').map_or(authority.split(':').next(), |rest| rest.split(']').next())
}

impl ProxyCa {
    fn proxies(&self) -> Vec<(&'static str, &String)> {
        let https = self.https_proxy.as_ref().or(self.http_proxy.as_ref());
        [("HTTP_PROXY", self.http_proxy.as_ref()), ("HTTPS_PROXY", https)]
            .into_iter()
            .filter_map(|(name, url)| Some((name, url?)))
            .collect()
    }

    fn set_proxies(&self, pod: &Pod, container: &Container, server: Option<&str>) -> Result {
        // As it is written, so that `$(NAME)` stays a reference and `$$` stays escaped.
        let written = |name: &str| container.field(&format!("env[{name}].value"));
        for (name, url) in self.proxies() {
            let [upper, lower] = spellings(name);
            if !(container.has_env(&upper)? || container.has_env(&lower)?) {
                container.set_env(&upper, url)?;
                container.set_env(&lower, url)?;
            }
        }
        let (names, mut own) = (spellings("NO_PROXY"), String::new());
        for name in &names {
            match pod.get::<String>(&written(name))? {
                Some(hosts) => own = format!("{own},{hosts}"),
                // The API server leaves an empty value out.
                None if pod.keys(&container.field(&format!("env[{name}]")))? == ["name"] => {}
                // It comes from a Secret or a ConfigMap, and can't be added to.
                None if container.has_env(name)? => return Ok(()),
                None => {}
            }
        }
        let (mut hosts, mut seen) = (Vec::new(), BTreeSet::new());
        for host in own
            .split(',')
            .map(str::trim)
            .chain(self.no_proxy.iter().map(String::as_str))
            .chain(NEVER_PROXIED)
            .chain(server)
        {
            if !host.is_empty() && seen.insert(host) {
                hosts.push(host);
            }
        }
        // A star means every host only if it stands alone.
        let merged = if hosts.contains(&"*") { "*".to_owned() } else { hosts.join(",") };
        names.iter().try_for_each(|name| pod.set(&written(name), &merged))
    }
}

impl Plugin for ProxyCa {
    fn grants(&self) -> Result<Grants> {
        let proxies = self.proxies();
        if proxies.is_empty() && self.ca_bundle.is_none() {
            return Err(Error::fail("settings: give `httpProxy`, `httpsProxy` or `caBundle`"));
        } else if proxies.iter().any(|(_, url)| !url.contains("://")) {
            return Err(Error::fail(
                "settings: write a proxy with its scheme, such as http://proxy.example:3128",
            ));
        }
        let names = proxies.iter().map(|(name, _)| *name).chain((!proxies.is_empty()).then_some("NO_PROXY"));
        let (mut variables, mut grants): (Vec<_>, _) = (names.flat_map(spellings).collect(), Grants::new());
        if self.ca_bundle.is_some() {
            variables.extend(CA_VARIABLES.map(String::from));
            grants = grants.volume(VOLUME).containers(&format!("volumeMounts[{FOLDER}]"));
        }
        Ok(variables.iter().fold(grants, |grants, name| grants.containers(&format!("env[{name}]"))))
    }

    fn customize(&self, _: &Context, pod: &Pod) -> Result {
        let server = pod.get::<String>(&pod.worker().field("env[HODEI_SERVER_ADDRESS].value"))?;
        for container in pod.containers()? {
            if !self.proxies().is_empty() {
                self.set_proxies(pod, &container, server.as_deref().and_then(host))?;
            }
            let Some(Bundle { config_map, key }) = &self.ca_bundle else { continue };
            let items = json!([{"key": key.as_deref().unwrap_or("ca.crt"), "path": "ca.crt"}]);
            pod.add_volume(VOLUME, json!({"configMap": {"name": config_map, "items": items}}))?;
            container.mount(FOLDER, json!({"name": VOLUME, "readOnly": true}))?;
            CA_VARIABLES.iter().try_for_each(|name| container.fill_env(name, &format!("{FOLDER}/ca.crt")))?;
        }
        Ok(())
    }
}

export!(ProxyCa: customize);

//! The admission webhook, with the API server calling it for one test's namespace.

use hodei_k8s_core::admission::Review;
use serde_json::{Value, json};

use super::{Served, World, command, kubectl, merged, run, until, variable};

/// A pod as another tool would send it.
pub fn plain_pod(name: &str, fields: Value) -> Value {
    let spec = json!({"restartPolicy": "Never", "containers": [{"name": "base", "image": "busybox:1.35"}]});
    merged(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}), fields)
}

/// The API server's question about a new pod.
pub fn review(namespace: &str, pod: &Value) -> Value {
    let request = json!({"uid": "1", "operation": "CREATE", "namespace": namespace, "object": pod});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

impl Served {
    /// Without the secret.
    pub fn webhook_url(&self) -> String {
        self.log().split("the webhook is at ").nth(1).unwrap().split('"').next().unwrap().to_owned()
    }
}

impl World {
    /// Writes `NAME.crt` and `NAME.key`, for this machine.
    pub async fn make_certificate(&self, name: &str) {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt \
             -addext subjectAltName=IP:127.0.0.1,IP:{} -addext basicConstraints=CA:FALSE",
            variable("HOST_IP")
        );
        run(command("openssl", &[]).args(arguments.split_whitespace()).current_dir(&self.folder), "")
            .await
            .ok();
    }

    /// Serves the configuration that was last written. The API server isn't told.
    pub async fn serve_webhook(&self, options: &[&str]) -> Served {
        let file = |name: &str| self.folder.path().join(name);
        if !file("secret").exists() {
            self.make_certificate("tls").await;
            std::fs::write(file("secret"), "first secret\n").unwrap();
        }
        let listen = format!("--admission-listen={}:0", variable("HOST_IP"));
        let own = [
            "--no-authentication",
            "--tls-cert=tls.crt",
            "--tls-key=tls.key",
            "--admission-secret=secret",
            &listen,
        ];
        let mut served = self.serve(&[&own, options].concat()).await;
        let certificate = reqwest::Certificate::from_pem(&std::fs::read(file("tls.crt")).unwrap()).unwrap();
        served.api.client = super::http_client().tls_certs_only([certificate]).build().unwrap();
        served
    }

    /// What `admission manifests` prints for this namespace alone, given these files.
    pub async fn webhook_manifests(&self, url: &str, [ca, secret]: [&str; 2]) -> Value {
        let label = format!("--namespace-label=kubernetes.io/metadata.name={}", self.namespace);
        let arguments = [
            "admission",
            "manifests",
            "--url",
            url,
            "--ca",
            ca,
            "--admission-secret",
            secret,
            &label,
            "-ojson",
        ];
        run(&mut self.hodei(&arguments), "").await.json()
    }

    /// The URL that the API server would call, given this file of secrets.
    pub async fn enforcing_url(&self, served: &Served, secret: &str) -> String {
        let manifests = self.webhook_manifests(&served.webhook_url(), ["tls.crt", secret]).await;
        manifests["items"][0]["webhooks"][0]["clientConfig"]["url"].as_str().unwrap().to_owned()
    }

    /// Has the API server call `served`, and waits until it does.
    pub async fn register(&self, served: &Served, mode: &str) {
        let manifests = self.webhook_manifests(&served.webhook_url(), ["tls.crt", "secret"]).await;
        // The last to be applied is the one that the probe waits for.
        self.apply(&[manifests["items"][1].clone(), manifests["items"][0].clone()]).await;
        kubectl(
            &["label", "--overwrite", "namespace", &self.namespace, &format!("hodei.io/admission={mode}")],
            "",
        )
        .await;
        let probe = plain_pod("probe", json!({"metadata": {"annotations": {(Review::PROBE): "true"}}}));
        until("the webhook to answer", async || {
            let reply = self.call("POST", "pods?dryRun=All", probe.clone()).await;
            reply.is_err_and(|error| error.to_string().contains(&format!("under {mode}")))
        })
        .await;
    }

    /// Serves these documents as a webhook under `mode`.
    pub async fn webhook(&self, mode: &str, documents: &[Value]) -> Served {
        self.write_config(json!({"admission": {}}), documents);
        let served = self.serve_webhook(&[]).await;
        self.register(&served, mode).await;
        served
    }
}

# shellcheck shell=bash
# Runs the webhook beside the throwaway cluster, for the demo and for Airflow.

# start_webhook CONFIG NAMESPACE: serves it until stop_webhook, and has it enforce in that namespace.
start_webhook() {
  local work=${HODEI_TEST_CLUSTER_DIR:?}/webhook address=${HODEI_TEST_HOST_IP:?}:18444
  local own=(-c "$1" --kubeconfig "${HODEI_TEST_KUBECONFIG:?}")
  mkdir "$work"
  openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=hodei-k8s -keyout "$work/tls.key" -out "$work/tls.crt" \
    -addext "subjectAltName=IP:$HODEI_TEST_HOST_IP" 2>/dev/null
  openssl rand -hex 32 >"$work/secret"
  hodei-k8s serve "${own[@]}" --listen 127.0.0.1:0 --no-authentication --admission-listen "$address" \
    --admission-secret "$work/secret" --tls-cert "$work/tls.crt" --tls-key "$work/tls.key" 2>"$work/log" &
  webhook=$!
  hodei-k8s admission manifests "${own[@]}" --url "https://$address" --ca "$work/tls.crt" \
    --admission-secret "$work/secret" --namespace-label "kubernetes.io/metadata.name=$2" | kubectl apply -f - >/dev/null
  kubectl label namespace "$2" hodei.io/admission=enforce >/dev/null
  for _ in $(seq 240); do
    if [[ $(hodei-k8s doctor "${own[@]}" 2>&1) = *"the webhook answers"* ]]; then return; fi
    kill -0 "$webhook" 2>/dev/null || break
    sleep 0.5
  done
  cat "$work/log" >&2
  return 1
}

stop_webhook() {
  if [ -n "${webhook:-}" ]; then kill "$webhook" 2>/dev/null || true; fi
}

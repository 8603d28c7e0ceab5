# shellcheck shell=bash
# etcd, the API server, the controller manager and the scheduler, tuned for tests that make many pods.

# start_control_plane PORT [ADDRESS]: takes that port for the API, and the next two on loopback for etcd.
start_control_plane() {
  api_port=$1 api_address=${2:-127.0.0.1}
  remember api_port api_address
  write_credentials
  start_etcd
  start_apiserver
  start_controllers
}

write_credentials() {
  local token
  token=$("${tools:?}/openssl" rand -hex 16)
  "$tools/openssl" genrsa -out "${dir:?}/service-accounts.key" 2048 2>/dev/null
  echo "$token,admin,admin,system:masters" >"$dir/tokens.csv"
  cat >"$KUBECONFIG" <<YAML
apiVersion: v1
kind: Config
current-context: local
clusters:
  - name: local
    cluster: {server: "https://127.0.0.1:$api_port", certificate-authority: "$dir/certs/apiserver.crt"}
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: local, context: {cluster: local, user: admin}}]
YAML
}

start_etcd() {
  local clients=http://127.0.0.1:$((api_port + 1)) peers=http://127.0.0.1:$((api_port + 2))
  start_daemon etcd "$tools/etcd" --data-dir "$dir/etcd" --unsafe-no-fsync --log-level warn \
    --listen-client-urls "$clients" --advertise-client-urls "$clients" \
    --listen-peer-urls "$peers" --initial-advertise-peer-urls "$peers" --initial-cluster "default=$peers"
  wait_for etcd port_is_open $((api_port + 1))
}

start_apiserver() {
  local extra=()
  if [[ $("$tools/kube-apiserver" --help) == *'MutatingAdmissionPolicy=true|false (BETA'* ]]; then
    extra=(--feature-gates MutatingAdmissionPolicy=true --runtime-config admissionregistration.k8s.io/v1beta1=true)
  fi
  # There is no kube-proxy, so webhooks are called at their pods' own addresses.
  # With WatchList on, a watch from version 0 fails on an etcd as old as conda-forge's.
  start_daemon apiserver "$tools/kube-apiserver" --etcd-servers "http://127.0.0.1:$((api_port + 1))" \
    --bind-address "$api_address" --secure-port "$api_port" --cert-dir "$dir/certs" \
    --advertise-address 127.0.0.1 --endpoint-reconciler-type none --feature-gates WatchList=false \
    ${extra[@]+"${extra[@]}"} --token-auth-file "$dir/tokens.csv" --authorization-mode RBAC \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file "$dir/service-accounts.key" \
    --service-account-signing-key-file "$dir/service-accounts.key" \
    --service-cluster-ip-range 10.96.0.0/24 --enable-aggregator-routing \
    --allow-privileged --kubelet-preferred-address-types InternalIP
  wait_for "the API server's port" port_is_open "$api_port"
  wait_for "the API server" kubectl get --raw /readyz --request-timeout 10s
}

start_controllers() {
  start_controller_manager
  cat >"$dir/scheduler.yaml" <<YAML
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: "$KUBECONFIG", qps: 1000, burst: 2000}
leaderElection: {leaderElect: false}
YAML
  start_daemon scheduler "$tools/kube-scheduler" --config "$dir/scheduler.yaml" --secure-port 0
}

start_controller_manager() {
  # Nodes renew their Leases every 2 seconds, so a busy machine may miss nine in a row.
  start_daemon controllers "$tools/kube-controller-manager" --kubeconfig "$KUBECONFIG" \
    --leader-elect=false --secure-port 0 --kube-api-qps 1000 --kube-api-burst 2000 \
    --service-account-private-key-file "$dir/service-accounts.key" --root-ca-file "$dir/certs/apiserver.crt" \
    --flex-volume-plugin-dir "$dir/volume-plugins" \
    --node-monitor-grace-period 20s --node-monitor-period 1s --node-eviction-rate 100
}

# The controller manager sits the outage out: blind to heartbeats, it would declare healthy nodes lost.
restart_apiserver() {
  stop_process controllers
  stop_process apiserver
  wait_for "the API server to die" port_is_closed "$api_port"
  start_apiserver
  start_controller_manager
}

node_is_usable() {
  local state
  state=$(kubectl get node "$1" -o 'jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}')
  [ "$state" = True ]
}

# wait_until_usable NODE
wait_until_usable() {
  wait_for "node $1" node_is_usable "$1"
  wait_for "the default service account" kubectl get serviceaccount default
}

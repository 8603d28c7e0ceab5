# shellcheck shell=bash
# A cluster of kind's, under a name of its own and with a kubeconfig of its own.

kind_name() {
  basename "${dir:?}" | tr '[:upper:]' '[:lower:]'
}

run_kind() {
  local options=(--name "$(kind_name)" --kubeconfig "$KUBECONFIG") node address
  node=$(kind_name)-control-plane
  engine=$(kind_engine)
  remember engine
  # Each release of kind is made for its own node images, so its default stands unless overruled.
  if [ -n "${K8S_VERSION:-}" ]; then options+=(--image "kindest/node:v$K8S_VERSION"); fi
  write_kind_config
  run_kind_tool create cluster "${options[@]}" --config "$dir/kind.yaml" >&2

  # The static build, so that a binary's own C library can be added beside it.
  mkdir -p "$dir/base/bin"
  "$engine" run --rm busybox:1.35-musl cat /bin/busybox >"$dir/base/bin/busybox"
  "$engine" run --rm busybox:1.35-musl busybox --list | lay_out_busybox
  import_image busybox:1.35 '["sh"]'
  wait_until_usable "$node"
  address=$(host_address_from "$node")

  say "kind cluster: Kubernetes $(kubectl get node "$node" -o 'jsonpath={.status.nodeInfo.kubeletVersion}')," \
    "one node with real containers, in $engine"
  run_command "$address" "$@"
}

run_kind_tool() {
  KIND_EXPERIMENTAL_PROVIDER=$engine kind "$@"
}

write_kind_config() {
  cat >"$dir/kind.yaml" <<'YAML'
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    controllerManager:
      extraArgs: {kube-api-qps: "1000", kube-api-burst: "2000", node-monitor-grace-period: 20s}
    scheduler:
      extraArgs: {kube-api-qps: "1000", kube-api-burst: "2000"}
  - |
    kind: KubeletConfiguration
    maxPods: 200
    nodeLeaseDurationSeconds: 8
    containerLogMonitorInterval: 3s
YAML
}

# An engine in a virtual machine has a name for the host. Otherwise the host is the node's gateway.
host_address_from() {
  # shellcheck disable=SC2016
  "$engine" exec "$1" sh -c '
    { getent ahostsv4 host.docker.internal || getent ahostsv4 host.containers.internal ||
      ip -4 route show default | cut -d" " -f3; } | { read -r address _; echo "$address"; }'
}

load_image_kind() {
  run_kind_tool load image-archive --name "$(kind_name)" "$1" >&2
}

stop_kind() {
  stop_process command TERM
  [ -z "${engine:-}" ] || run_kind_tool delete cluster --name "$(kind_name)" --kubeconfig "$dir/kubeconfig" >&2
}

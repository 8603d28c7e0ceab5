# shellcheck shell=bash
# A real control plane on loopback, as an ordinary user, with nodes that only pretend to run pods.

# Prints the first of three free ports in a row, below the range that the kernel hands out.
free_ports() {
  local port
  while :; do
    port=$((20000 + RANDOM % 4000 * 3))
    if port_is_closed "$port" && port_is_closed $((port + 1)) && port_is_closed $((port + 2)); then
      echo "$port"
      return
    fi
  done
}

run_simulated() {
  local project=${here:?}/../.. nodes
  nodes=${CARGO_TARGET_DIR:-$project/target}/debug/simulated-nodes
  if [ ! -x "$nodes" ]; then
    have cargo || die "$nodes is missing, and there is no cargo to build it"
    cargo build --manifest-path "$project/Cargo.toml" --package hodei-test-rig --bin simulated-nodes
  fi
  forget_proxies
  start_daemon janitor outlive $$
  start_control_plane "$(free_ports)"
  start_daemon nodes "$nodes" --kubeconfig "$KUBECONFIG" --count 3
  wait_until_usable simulated-2

  say "simulated cluster: a real Kubernetes ${version:?} control plane, but simulated nodes." \
    "No container runs, and pods have no logs."
  run_command 127.0.0.1 "$@"
}

# outlive PID: no namespace ends these daemons with their owner, so this does if it is killed outright.
outlive() {
  while kill -0 "$1"; do sleep 1; done
  rm -f "${dir:?}/janitor.pid"
  stop_simulated
  rm -rf "$dir"
}

stop_simulated() {
  local name
  stop_process command TERM
  for name in janitor nodes scheduler controllers apiserver etcd; do stop_process "$name"; done
}

# shellcheck shell=bash
# Chooses the kind of cluster, and checks and fetches what it needs.

# Root in a container often has no right to namespaces or cgroups.
can_run_containers() {
  [ "$(uname -s)" = Linux ] && [ "$(id -u)" = 0 ] &&
    unshare --net --mount --uts --pid --fork --mount-proc true 2>/dev/null &&
    { [ -w /sys/fs/cgroup/cgroup.procs ] || [ -w /sys/fs/cgroup/memory/cgroup.procs ]; }
}

# Prints the container engine that kind can use.
kind_engine() {
  local engine
  for engine in ${KIND_EXPERIMENTAL_PROVIDER:-docker podman}; do
    if "$engine" info >/dev/null 2>&1; then
      echo "$engine"
      return
    fi
  done
  return 1
}

choose_cluster() {
  case ${HODEI_CLUSTER:-} in
    real | kind | simulated) ;;
    '')
      if can_run_containers; then
        HODEI_CLUSTER=real
      elif have kind && kind_engine >/dev/null; then
        HODEI_CLUSTER=kind
      else
        HODEI_CLUSTER=simulated
      fi
      ;;
    *) die "HODEI_CLUSTER is '$HODEI_CLUSTER', and must be real, kind or simulated" ;;
  esac
  export HODEI_CLUSTER
  version=${K8S_VERSION:-1.34.3}
  [[ $version =~ ^1\.[0-9]+(\.[0-9]+)?$ ]] || die "'$version' isn't a Kubernetes version, such as 1.34.3"
}

runtime_path() {
  echo "${cache:?}/runtime/usr/bin:$cache/runtime/usr/sbin:$cache/runtime/bin:$PATH:/usr/sbin:/sbin"
}

cni_plugins() {
  local folder
  for folder in "$cache/runtime/usr/lib/cni" /usr/lib/cni /usr/libexec/cni /opt/cni/bin; do
    if [ -x "$folder/bridge" ]; then
      echo "$folder"
      return
    fi
  done
  return 1
}

check_runtime() {
  if cached runtime || have apt-get; then return; fi
  local program
  for program in containerd ctr runc; do have "$program" || lacks "$program"; done
  cni_plugins >/dev/null || lacks "the CNI plugins, in /opt/cni/bin"
  if ! have busybox || ldd "$(command -v busybox)" >/dev/null 2>&1; then
    lacks "a statically linked busybox"
  fi
}

check_cluster() {
  case $HODEI_CLUSTER in
    real)
      can_run_containers || lacks "root on Linux, with unshare and writable cgroups, for HODEI_CLUSTER=real"
      check_conda "kubernetes-$version"
      check_runtime
      ;;
    kind)
      have kind || lacks kind
      kind_engine >/dev/null || lacks "a running Docker or Podman, for kind"
      have kubectl || check_conda "kubectl-$version"
      ;;
    simulated) check_conda "kubernetes-$version" ;;
  esac
}

# Sets $tools to the folder of the Kubernetes programs.
install_cluster_tools() {
  if [ "$HODEI_CLUSTER" != kind ]; then
    conda_install "kubernetes-$version" "kubernetes-server=$version" "kubernetes-client=$version" etcd openssl
    tools=$cache/kubernetes-$version/bin
  elif have kubectl; then
    tools=$(dirname "$(command -v kubectl)")
  else
    conda_install "kubectl-$version" "kubernetes-client=$version"
    tools=$cache/kubectl-$version/bin
  fi
  [ -x "$tools/kubectl" ] || die "$tools has no kubectl"
  if [ "$HODEI_CLUSTER" = real ] && have apt-get; then
    fill_cache runtime "containerd, runc, the CNI plugins and busybox (apt)" \
      unpack_debs containerd runc containernetworking-plugins busybox-static
  fi
}

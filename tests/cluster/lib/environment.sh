# shellcheck shell=bash
# What one cluster's scripts share with each other, and what its command is given.

# remember VARIABLE...: keeps values for read_settings, in another process.
remember() {
  local name
  for name in "$@"; do printf '%s=%q\n' "$name" "${!name}"; done >>"${dir:?}/settings"
}

write_settings() {
  remember HODEI_CLUSTER version tools cache
  mkdir "$dir/bin"
  ln -s "${tools:?}/kubectl" "$dir/bin/kubectl"
  if [ -x "$tools/openssl" ]; then ln -s "$tools/openssl" "$dir/bin/openssl"; fi
  use_only_this_cluster
}

# read_settings FOLDER
read_settings() {
  dir=$1
  # shellcheck source=/dev/null
  . "$dir/settings"
  use_only_this_cluster
}

# Closes every way by which a client could find the user's cluster, or kubectl the user's files.
use_only_this_cluster() {
  unset KUBERNETES_SERVICE_HOST KUBERNETES_SERVICE_PORT KUBERNETES_MASTER
  unset HODEI_K8S_KUBECONFIG HODEI_K8S_CONTEXT
  export KUBECONFIG=$dir/kubeconfig KUBECACHEDIR=$dir/kubectl-cache KUBERC=off
  export PATH=$dir/bin:$PATH
}

# Everything is on this machine, out of a proxy's reach.
forget_proxies() {
  unset HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy
}

# run_command HOST_IP COMMAND...
run_command() {
  export HODEI_TEST_CLUSTER=$HODEI_CLUSTER HODEI_TEST_HOST_IP=$1 HODEI_TEST_KUBECONFIG=$KUBECONFIG
  export HODEI_TEST_CLUSTER_CTL=${here:?}/ctl HODEI_TEST_CLUSTER_DIR=$dir
  shift
  forget_proxies
  run_in_foreground command "$@"
}

#!/usr/bin/env bash
# The project's tasks. docs/development.md is the manual.
set -euo pipefail

usage() {
  cat <<'TEXT'
usage: ./x COMMAND

  demo [--context NAME]             run the demo on a throwaway cluster, or on one of yours
  demo --serve                      keep a demo running, and print the address of its web page
  demo --cgroup-v2                  run the demo in a qemu guest that has cgroup v2
  test [--k8s VERSION] [FILTER...]  run the tests beside a throwaway cluster
  build                             build target/release/hodei-k8s, and the stock plugins beside it
  package                           make the archive, the image and the chart in dist/, and check the crates
  guests                            build only the WebAssembly guests, into target/debug
  ui                                build the web page into the server's crate
  languages                         build and test the Python and JavaScript plugins
  bench [NAME...]                   run the benchmarks
  soak [MINUTES]                    run workers through faults for MINUTES (default 20)
  fuzz [SECONDS]                    run each fuzz target for SECONDS (default 600)
  airflow                           run an Airflow task through the admission webhook
  schemathesis                      test the HTTP service against its OpenAPI document
  lint                              check formatting, and run every linter and type checker
TEXT
}

misused() {
  usage >&2
  exit 2
}

root=$(cd "$(dirname "$0")" && pwd)
case ${CARGO_TARGET_DIR:=$root/target} in
  /*) ;;
  *) CARGO_TARGET_DIR=$PWD/$CARGO_TARGET_DIR ;;
esac
export CARGO_TARGET_DIR
cd "$root"

. scripts/messages.sh
. scripts/cache.sh
. scripts/rust.sh
. scripts/guests.sh
. scripts/lint.sh
. scripts/fuzz.sh
. scripts/languages.sh
. scripts/deploy.sh
. scripts/package.sh
. scripts/registry.sh
. scripts/ui.sh
. scripts/first-release.sh
. tests/cluster/lib/setup.sh

# prepare [cluster]: stops, before anything is compiled, if the build or the cluster would lack something.
prepare() {
  check_rust
  check_guest_toolchain
  if [ $# -gt 0 ]; then check_cluster; fi
  stop_if_lacking
  if [ $# -gt 0 ]; then install_cluster_tools; fi
}

task_build() {
  [ $# -eq 0 ] || misused
  prepare
  build_guests release
  build_release_binary
  say "built $CARGO_TARGET_DIR/release/hodei-k8s, with plugins/ beside it"
}

task_package() {
  check_conda deploy-tools
  task_build "$@"
  install_deploy_tools
  make_archive
  make_image_and_chart
  package_crates
}

task_schemathesis() {
  [ $# -eq 0 ] || misused
  choose_cluster
  have python3 || lacks "Python 3"
  prepare cluster
  fill_cache schemathesis "schemathesis (PyPI)" pip_install 'schemathesis==4.*'
  build_dev_binaries
  PATH=$CARGO_TARGET_DIR/debug:$cache/schemathesis/bin:$PATH exec tests/cluster/with-cluster tests/schemathesis/run
}

task_airflow() {
  [ $# -eq 0 ] || misused
  choose_cluster
  [ "$HODEI_CLUSTER" != simulated ] || die "this needs real containers: root on Linux, or kind"
  have python3 || lacks "Python 3"
  prepare cluster
  fill_cache airflow "Airflow (PyPI)" \
    pip_install apache-airflow-core==3.3.2 apache-airflow-providers-cncf-kubernetes==12.0.0
  build_dev_binaries
  build_guests debug
  PATH=$CARGO_TARGET_DIR/debug:$cache/airflow/bin:$PATH exec tests/cluster/with-cluster tests/airflow/run
}

task_guests() {
  [ $# -eq 0 ] || misused
  prepare
  build_guests debug
}

task_ui() {
  [ $# -eq 0 ] || misused
  have npm || die "this needs Node.js 20 or newer, with npm"
  install_ui_tools
  build_ui "$root/$ui_assets"
}

# The real cluster has a network of its own, so a relay on each side carries the browser's connections.
serve_demo() {
  local address
  folder=$(mktemp -d)
  mkfifo "$folder/address"
  relay 127.0.0.1:0 "$folder/socket" >"$folder/address" &
  relay=$!
  trap 'kill "$relay" 2>/dev/null; rm -rf "$folder"' EXIT
  read -r address <"$folder/address"
  HODEI_DEMO_SOCKET=$folder/socket HODEI_DEMO_ADDRESS=$address tests/cluster/with-cluster examples/demo/serve
}

task_demo() {
  local demo
  if [ $# -eq 0 ] || [ "$*" = --serve ] || [ "$*" = --cgroup-v2 ]; then
    if [ "$*" = --cgroup-v2 ]; then HODEI_CLUSTER=real; fi
    choose_cluster
    prepare cluster
    demo=(tests/cluster/with-cluster examples/demo/run)
  elif [ $# -eq 2 ] && [ "$1" = --context ]; then
    prepare
    demo=(examples/demo/run "$@")
  else
    misused
  fi
  build_dev_binaries
  build_guests debug
  export PATH=$CARGO_TARGET_DIR/debug:$PATH
  case $* in
    --serve) serve_demo ;;
    --cgroup-v2) exec tests/cluster/in-guest "${demo[@]}" ;;
    *) exec "${demo[@]}" ;;
  esac
}

task_test() {
  local filters=()
  while [ $# -gt 0 ]; do
    case $1 in
      --k8s)
        [ $# -ge 2 ] || misused
        export K8S_VERSION=$2
        shift
        ;;
      -*) misused ;;
      *) filters+=("$1") ;;
    esac
    shift
  done
  set -- ${filters[@]+"${filters[@]}"}

  choose_cluster
  if [ "${CI:-}" = true ] && [ "$HODEI_CLUSTER" != real ]; then
    die "CI leaves no test out, so it needs the real cluster (root on Linux), not '$HODEI_CLUSTER'"
  fi
  check_registry_tools
  check_conda deploy-tools
  prepare cluster
  install_registry_tools
  install_deploy_tools
  install_browser
  # The real cluster has no network, so everything is fetched and built first.
  build_dev_binaries
  build_guests debug
  cargo test --workspace --tests --no-run
  # Cargo warns of every plugin, since a cdylib can't have doctests.
  cargo test --workspace --doc -- "$@" 2> >(grep -v 'doc tests are not supported' >&2)
  exec tests/cluster/with-cluster scripts/test-in-cluster "$@"
}

task_languages() {
  check_language_tools
  task_build "$@"
  install_language_tools
  test_each_language
}

# Builds the benchmarks and the soak, and with them the binary that they run.
build_benches() {
  choose_cluster
  [ "$HODEI_CLUSTER" = real ] || die "this needs the real cluster (root on Linux), not '$HODEI_CLUSTER'"
  prepare cluster
  build_guests release
  cargo build --release --package hodei-k8s-cli --package hodei-test-suite --bins --bench "$1"
}

run_bench=(cargo bench --quiet --offline --package hodei-k8s-cli --package hodei-test-suite --bench)

task_bench() {
  local status=0 peer=(--release --locked --manifest-path tests/peer/Cargo.toml --target-dir "$CARGO_TARGET_DIR/peer")
  build_benches targets
  cargo build "${peer[@]}" --package peer-engine
  guest_cargo build "${peer[@]}" --package peer-policy --target "$guest_target"
  "${run_bench[@]}" targets -- "$@" || status=$?
  [ $status != 2 ] || exit 2
  tests/cluster/with-cluster "${run_bench[@]}" targets -- "$@" || status=$?
  HODEI_SECOND_CLUSTER=1 tests/cluster/with-cluster "${run_bench[@]}" targets -- "$@" || status=$?
  exit $status
}

task_soak() {
  [ $# -le 1 ] || misused
  case ${1:-20} in *[!0-9]* | 0*) misused ;; esac
  prepare
  fill_cache "release-$first_release" "the first release" build_first_release
  export HODEI_FIRST_RELEASE=$cache/release-$first_release/hodei-k8s
  build_benches soak
  exec tests/cluster/with-cluster "${run_bench[@]}" soak -- "${1:-20}"
}

task_fuzz() {
  [ $# -le 1 ] || misused
  case ${1:-600} in *[!0-9]* | 0*) misused ;; esac
  check_rust
  check_fuzzer
  stop_if_lacking
  fuzz_each_target "${1:-600}"
}

task_lint() {
  [ $# -eq 0 ] || misused
  check_rust
  check_linters
  check_language_tools
  stop_if_lacking
  lint_shell
  install_language_tools
  lint_templates
  lint_airflow
  lint_ui
  lint_rust
}

case ${1:-} in
  build | guests | demo | test | languages | bench | soak | fuzz | lint | package | schemathesis | airflow | ui) "task_$1" "${@:2}" ;;
  help | -h | --help) usage ;;
  *) misused ;;
esac

# shellcheck shell=bash
# Starts, awaits and stops a cluster's processes. Each has NAME.pid in the cluster's folder.

# start_daemon NAME COMMAND...
#
# In a process group of its own, so that after Ctrl-C the command still has a cluster to tidy up in.
start_daemon() (
  local name=$1
  shift
  set -m
  "$@" </dev/null >>"${dir:?}/$name.log" 2>&1 &
  echo $! >"$dir/$name.pid"
)

# run_in_foreground NAME COMMAND...: the command decides what Ctrl-C means, and its status is returned.
run_in_foreground() {
  local file=$dir/$1.pid status=0
  shift
  trap : INT
  # shellcheck disable=SC2016
  "$BASH" -c 'echo $$ >"$1"; shift; exec "$@"' with-cluster "$file" "$@" || status=$?
  rm -f "$file"
  return "$status"
}

# stop_process NAME [SIGNAL]
stop_process() {
  [ -f "$dir/$1.pid" ] || return 0
  kill -s "${2:-KILL}" "$(cat "$dir/$1.pid")" 2>/dev/null || true
  rm -f "$dir/$1.pid"
}

fail_with_logs() {
  tail -n 8 "$dir"/*.log >&2 || true
  die "$@"
}

check_daemons() {
  local file pid
  for file in "$dir"/*.pid; do
    # The launcher's id means nothing inside the namespaces that it made.
    if [ "$file" != "$dir/launcher.pid" ] && read -r pid 2>/dev/null <"$file"; then
      kill -0 "$pid" 2>/dev/null || fail_with_logs "$(basename "$file" .pid) has exited"
    fi
  done
}

# wait_for WHAT COMMAND...
wait_for() {
  local what=$1 deadline=$((SECONDS + ${HODEI_CLUSTER_TIMEOUT:-180}))
  shift
  until "$@" >/dev/null 2>&1; do
    check_daemons
    [ "$SECONDS" -lt "$deadline" ] || fail_with_logs "gave up waiting for $what"
    sleep 0.2
  done
}

port_is_open() {
  (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null
}

port_is_closed() {
  ! port_is_open "$1"
}

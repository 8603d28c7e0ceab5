# shellcheck shell=bash
# A one-node cluster that runs real containers, as root and without Docker.
#
# The cluster and the command share private network, mount and process namespaces. So nothing listens on
# the machine, and when the first process in them ends, every other process and every mount goes too.

run_real() {
  create_cgroup
  run_in_foreground launcher unshare --net --mount --uts --pid --fork --mount-proc --kill-child \
    "${here:?}/lib/init" "${dir:?}" "$@"
}

stop_real() {
  stop_process launcher
  remove_cgroup
}

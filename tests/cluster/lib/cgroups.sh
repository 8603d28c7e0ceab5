# shellcheck shell=bash
# The cgroup under which a real cluster's pods run. It is named after the cluster's folder.

cgroup_name() {
  basename "${dir:?}"
}

has_cgroup_v2() {
  [ -f /sys/fs/cgroup/cgroup.controllers ]
}

create_cgroup() {
  if has_cgroup_v2; then create_cgroup_v2; else create_cgroup_v1; fi
}

create_cgroup_v1() {
  local hierarchy file
  for hierarchy in /sys/fs/cgroup/*/; do mkdir -p "$hierarchy$(cgroup_name)"; done
  # A new cpuset is empty, and takes no process.
  for file in cpuset.cpus cpuset.mems; do
    cat "/sys/fs/cgroup/cpuset/$file" >"/sys/fs/cgroup/cpuset/$(cgroup_name)/$file"
  done
}

# A group has only the controllers that its parent hands down, and the kubelet insists on these.
create_cgroup_v2() {
  local group controller
  mkdir "/sys/fs/cgroup/$(cgroup_name)"
  for controller in cpu cpuset memory pids hugetlb; do
    grep -qw "$controller" /sys/fs/cgroup/cgroup.controllers || continue
    for group in /sys/fs/cgroup "/sys/fs/cgroup/$(cgroup_name)"; do
      echo "+$controller" >"$group/cgroup.subtree_control" ||
        die "can't hand down the $controller controller in $group; HODEI_CLUSTER=simulated needs no cgroups"
    done
  done
}

# A group stays busy until the last of its killed processes has gone.
remove_cgroup() {
  local group deadline=$((SECONDS + 30))
  for group in "/sys/fs/cgroup/$(cgroup_name)" /sys/fs/cgroup/*/"$(cgroup_name)"; do
    while [ -d "$group" ] && ! find "$group" -depth -type d -delete 2>/dev/null; do
      if [ "$SECONDS" -ge "$deadline" ]; then
        say "couldn't remove $group"
        break
      fi
      sleep 0.1
    done
  done
}

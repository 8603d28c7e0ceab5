# shellcheck shell=bash
# Loads every part. The caller sets $here to tests/cluster, and later $dir to the cluster's own folder.

# shellcheck source=scripts/messages.sh
. "${here:?}/../../scripts/messages.sh"
# shellcheck source=scripts/cache.sh
. "$here/../../scripts/cache.sh"
# shellcheck source=scripts/image-archive.sh
. "$here/../../scripts/image-archive.sh"

for part in setup environment processes control-plane images cgroups node real kind simulated; do
  # shellcheck source=/dev/null
  . "$here/lib/$part.sh"
done

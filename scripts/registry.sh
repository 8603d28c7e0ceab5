# shellcheck shell=bash
# What the tests of OCI sources run: a registry, cosign and oras.

can_have_registry() {
  cached docker-registry || have docker-registry || have apt-get
}

check_registry_tools() {
  if can_have_registry; then check_conda oci-tools; fi
}

# Puts them on the path. Without a registry, their tests are left out.
install_registry_tools() {
  can_have_registry || return 0
  conda_install oci-tools cosign=3 oras=1 openssl
  have docker-registry || fill_cache docker-registry "docker-registry (apt)" unpack_debs docker-registry
  export PATH=$PATH:${cache:?}/oci-tools/bin:$cache/docker-registry/usr/bin
}

# shellcheck shell=bash
# The host's Rust toolchain.

check_rust() {
  local wanted found
  wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  found=$(rustc --version 2>/dev/null | cut -d' ' -f2) || true
  if [ -z "$found" ] || ! have cargo; then
    lacks "Rust $wanted or newer, with cargo"
  elif [ "$(echo "$found" | cut -d. -f2)" -lt "$(echo "$wanted" | cut -d. -f2)" ]; then
    lacks "Rust $wanted or newer (found $found)"
  fi
  have cc || lacks "a C compiler, as cc"
  have make || lacks "make"
}

# Asking for examples makes Cargo resolve features as it does for tests, so that the demo and the tests
# share every dependency's build.
build_dev_binaries() {
  cargo build --workspace --bins --examples
}

build_release_binary() {
  cargo build --release --package hodei-k8s-cli
}

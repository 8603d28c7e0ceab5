# shellcheck shell=bash
# The first release's command, from this repository's history, for the soak to upgrade from.

first_release=0db4c9a

# build_first_release FOLDER: the command shares the checkout's builds of its dependencies.
build_first_release() (
  local work
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  git archive "$first_release" | tar -C "$work" -xf - && cd "$work" || exit
  # Under the checkout's version, Cargo would take one's crates for the other's.
  sed -i.old -E '/^(version|hodei)/s/0\.1\.0/0.0.1/' Cargo.toml
  cargo build --workspace --bins --examples &&
    guest_cargo build --profile guest --target "${guest_target:?}" --target-dir guests -p patch || exit
  mkdir -p "$1/plugins"
  cp "$CARGO_TARGET_DIR/debug/hodei-k8s" "$1/"
  cp "guests/$guest_target/guest/patch.wasm" "$1/plugins/"
)

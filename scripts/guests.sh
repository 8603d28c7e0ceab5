# shellcheck shell=bash
# Builds the WebAssembly guests: the stock plugins and the tests' own.

guest_target=wasm32-unknown-unknown
# For machines whose own Rust can't get that target.
guest_rust=1.96.0

has_guest_target() {
  local libraries
  libraries=$(rustc --print target-libdir --target "$guest_target" 2>/dev/null) && [ -d "$libraries" ]
}

check_guest_toolchain() {
  if has_guest_target || cached "rust-$guest_rust"; then return; fi
  if have rustup; then
    say "installing Rust's $guest_target target with rustup"
    if rustup target add "$guest_target" >/dev/null 2>&1 && has_guest_target; then return; fi
    say "rustup couldn't add it, so guests need Rust $guest_rust from conda-forge"
  fi
  check_conda "rust-$guest_rust"
}

guest_cargo() {
  if has_guest_target; then
    cargo "$@"
  else
    local bin=${cache:?}/rust-$guest_rust/bin
    conda_install "rust-$guest_rust" "rust=$guest_rust" "rust-std-$guest_target=$guest_rust"
    PATH=$bin:$PATH RUSTC=$bin/rustc "$bin/cargo" "$@"
  fi
}

packages_in() {
  local manifest
  for manifest in "$1"/*/Cargo.toml; do
    if [ -f "$manifest" ]; then basename "$(dirname "$manifest")"; fi
  done
}

# copy_guests SOURCES DESTINATION: an unchanged file is left alone, and a changed one appears whole.
copy_guests() {
  local name built
  mkdir -p "$2"
  for name in $(packages_in "$1"); do
    built=$CARGO_TARGET_DIR/guests/$guest_target/guest/${name//-/_}.wasm
    if ! cmp -s "$built" "$2/$name.wasm"; then
      cp "$built" "$2/.$name.$$"
      mv "$2/.$name.$$" "$2/$name.wasm"
    fi
  done
}

# build_guests debug|release
build_guests() {
  local name version packages=()
  # The plugin `cel` has the name of a crate that it uses.
  version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
  for name in $(packages_in plugins) $(packages_in tests/guests); do packages+=(--package "$name@$version"); done
  # The folders of the crates have to exist before they can be named.
  guest_cargo fetch --quiet --target "$guest_target"
  # Panic messages name their files. Without this, a plugin's digest would depend on where it was built.
  local remap=(--remap-path-prefix "${CARGO_HOME:-$HOME/.cargo}=cargo" --remap-path-prefix "$PWD=.")
  local flags
  for name in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/; do remap+=(--remap-path-prefix "${name%/}=crates"); done
  printf -v flags '%s\x1f' "${remap[@]}"
  CARGO_ENCODED_RUSTFLAGS=${flags%?} guest_cargo build --profile guest --target "$guest_target" \
    --target-dir "$CARGO_TARGET_DIR/guests" "${packages[@]}"
  copy_guests plugins "$CARGO_TARGET_DIR/$1/plugins"
  copy_guests tests/guests "$CARGO_TARGET_DIR/$1/test-guests"
}

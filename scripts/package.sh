# shellcheck shell=bash
# The release archive, the container image, the chart, and the crates.

make_archive() {
  local binary=$CARGO_TARGET_DIR/release/hodei-k8s name folder shell
  name=$("$binary" --version | tr ' ' -)-$(rustc -vV | sed -n 's/^host: //p')
  folder=$CARGO_TARGET_DIR/archive/$name
  rm -rf "$folder"
  mkdir -p "$folder/completions" dist
  cp -RL "$binary" "${binary%/*}/plugins" wit deploy docs README.md CHANGELOG.md LICENSE "$folder"
  for shell in bash zsh fish; do "$binary" completions $shell >"$folder/completions/hodei-k8s.$shell"; done
  COPYFILE_DISABLE=1 tar -C "${folder%/*}" -czf "dist/$name.tar.gz" "$name"
  say "made dist/$name.tar.gz"
}

make_image_and_chart() {
  local binary=$CARGO_TARGET_DIR/release/hodei-k8s version
  version=$("$binary" --version | cut -d' ' -f2)
  if [ "$(uname -s)" = Linux ]; then
    scripts/make-image "$binary" "hodei-k8s:$version" "dist/hodei-k8s-$version-image.tar"
    say "made dist/hodei-k8s-$version-image.tar"
  else
    say "the image is left out, since only a Linux machine builds a binary for it"
  fi
  helm package deploy/chart --destination dist >/dev/null
  say "made dist/hodei-k8s-$version.tgz"
}

# Each is also built from its own archive.
package_crates() {
  local folder packages=(--package hodei-k8s --package hodei-plugin-sdk)
  for folder in cli cluster core registry sandbox server; do packages+=(--package "hodei-k8s-$folder"); done
  # Cargo takes a packaged version never to change, and would check each crate against the last run's copies of the others.
  rm -rf "${CARGO_HOME:-$HOME/.cargo}"/registry/src/-*/hodei-k8s-*
  cargo clean --quiet "${packages[@]}"
  CARGO_PROFILE_DEV_DEBUG=false cargo package --allow-dirty "${packages[@]}"
}

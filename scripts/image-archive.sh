# shellcheck shell=bash
# Makes a one-layer container image from a folder, for releases and for the tests' node.

# add_binary BINARY ROOT FOLDER: copies it, with its plugins and its shared libraries.
add_binary() {
  local library
  [ -f "$1" ] || die "$1 isn't a file"
  [ "$(head -c 4 "$1" | tail -c 3)" = ELF ] || die "$1 isn't a Linux program, so no pod can run it"
  mkdir -p "$2/$3"
  # Were it a link to busybox, the copy would overwrite that.
  rm -f "$2/$3/${1##*/}"
  cp "$1" "$2/$3/"
  if [ -d "${1%/*}/plugins" ]; then cp -R "${1%/*}/plugins" "$2/$3/"; fi
  { ldd "$1" 2>/dev/null || true; } | sed -n 's|^[^/]*\(/.*\) (0x.*|\1|p' | while read -r library; do
    mkdir -p "$2${library%/*}"
    cp -L "$library" "$2$library"
  done
  chmod -R a+rX "$2"
}

image_architecture() {
  uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/'
}

# GNU tar can leave out all that differs between two builds.
plain_tar() {
  if [[ $(tar --version) = *GNU* ]]; then
    tar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner "$@"
  else
    COPYFILE_DISABLE=1 tar "$@"
  fi
}

# add_blob LAYOUT MEDIA_TYPE: stores standard input, and prints its digest and then the fields that describe it.
add_blob() {
  local digest size
  cat >"$1/blob"
  digest=$(if have sha256sum; then sha256sum; else shasum -a 256; fi <"$1/blob" | cut -d' ' -f1)
  size=$(wc -c <"$1/blob")
  mv "$1/blob" "$1/blobs/sha256/$digest"
  echo "$digest \"mediaType\": \"application/vnd.oci.image.$2\", \"digest\": \"sha256:$digest\", \"size\": $size"
}

# write_image ROOT NAME:TAG CONFIG_FIELDS ARCHIVE
write_image() {
  local layout layer config manifest name=$2
  [[ $name =~ ^[a-z0-9][A-Za-z0-9._/:-]*:[A-Za-z0-9._-]+$ ]] || die "'$name' isn't an image's name with a tag"
  # containerd takes the name as it is written.
  [[ $name = */* ]] || name=docker.io/library/$name
  layout=$(mktemp -d)
  mkdir -p "$layout/blobs/sha256"
  layer=$(plain_tar -C "$1" -cf - . | add_blob "$layout" layer.v1.tar)
  config=$(add_blob "$layout" config.v1+json <<JSON
{"architecture": "$(image_architecture)", "os": "linux", "config": {$3},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:${layer%% *}"]}}
JSON
  )
  manifest=$(add_blob "$layout" manifest.v1+json <<JSON
{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
 "config": {${config#* }}, "layers": [{${layer#* }}]}
JSON
  )
  echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
  cat >"$layout/index.json" <<JSON
{"schemaVersion": 2, "manifests": [{${manifest#* },
 "annotations": {"io.containerd.image.name": "$name", "org.opencontainers.image.ref.name": "${name##*:}"}}]}
JSON
  cat >"$layout/manifest.json" <<JSON
[{"Config": "blobs/sha256/${config%% *}", "RepoTags": ["$2"], "Layers": ["blobs/sha256/${layer%% *}"]}]
JSON
  plain_tar -C "$layout" -cf "$4" oci-layout index.json manifest.json blobs
  rm -rf "$layout"
}

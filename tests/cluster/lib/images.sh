# shellcheck shell=bash
# Makes images without a registry or a builder, and loads them into the node.

# lay_out_busybox: fills in the files that every image has, around a static $dir/base/bin/busybox.
# Reads the names of its commands from stdin.
lay_out_busybox() {
  local applet
  mkdir -m 1777 "${dir:?}/base/tmp"
  chmod 755 "$dir/base" "$dir/base/bin" "$dir/base/bin/busybox"
  while read -r applet; do
    [ "$applet" = busybox ] || ln -s busybox "$dir/base/bin/$applet"
  done
}

# import_image NAME COMMAND_AS_JSON [BINARY]
import_image() {
  local work
  work=$(mktemp -d "$dir/image-XXXXXX")
  cp -pPR "$dir/base" "$work/root"
  if [ $# -gt 2 ]; then add_binary "$3" "$work/root" bin; fi
  write_image "$work/root" "$1" "\"Env\": [\"PATH=/bin\"], \"Cmd\": $2" "$work/image.tar"
  "load_image_$HODEI_CLUSTER" "$work/image.tar" "$1"
  rm -rf "$work"
}

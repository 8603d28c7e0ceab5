# shellcheck shell=bash
# Messages for the person at the terminal. All go to stderr, so stdout is left to the work.

say() {
  printf '%s: %s\n' "${program:-${0##*/}}" "$*" >&2
}

die() {
  say "$@"
  exit 1
}

have() {
  command -v "$1" >/dev/null 2>&1
}

missing=

# lacks WHAT: notes a prerequisite that can't be fetched, for stop_if_lacking to name.
lacks() {
  case $missing in
    *"  - $1"*) ;;
    *) missing="$missing"$'\n'"  - $1" ;;
  esac
}

stop_if_lacking() {
  [ -z "$missing" ] || die "install these first:$missing"
}

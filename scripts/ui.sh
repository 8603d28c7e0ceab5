# shellcheck shell=bash
# The web page. Its built files are kept in the server's crate, so that building that needs no Node.js.

ui_assets=host/server/assets

install_ui_tools() {
  if [ ! ui/node_modules -nt ui/package-lock.json ]; then
    npm --prefix ui ci --silent --no-audit --no-fund
  fi
}

# build_ui FOLDER
build_ui() {
  npm --prefix ui run --silent build -- "--outdir=$1"
}

lint_ui() (
  local work file
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  install_ui_tools
  npm --prefix ui run --silent lint
  build_ui "$work"
  for file in app.js app.css; do
    cmp -s "$work/$file" "$ui_assets/$file" || die "$ui_assets/$file is out of date: run ./x ui"
  done
)

# Without a browser, the page's tests are left out.
install_browser() {
  if have chromedriver || ! have apt-get || [ "$(id -u)" != 0 ]; then return; fi
  say "installing Chromium (apt)"
  install() { apt-get -qq install --yes --no-install-recommends chromium chromium-driver fonts-dejavu-core; }
  { install || { apt-get -qq update && install; }; } >/dev/null
  unset -f install
}

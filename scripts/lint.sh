# shellcheck shell=bash
# Formatting and static checks.

check_linters() {
  cargo fmt --version >/dev/null 2>&1 || lacks "rustfmt (rustup component add rustfmt)"
  cargo clippy --version >/dev/null 2>&1 || lacks "clippy (rustup component add clippy)"
  have git || lacks git
  have shellcheck || check_conda shellcheck
}

# Tracked files whose first line names a shell, to the kernel or to ShellCheck.
shell_scripts() {
  git grep -I -n -E '^(#!.*[/ ](ba)?sh( |$)|# shellcheck shell=)' | sed -n 's/^\([^:]*\):1:.*/\1/p'
}

lint_shell() {
  if ! have shellcheck; then
    conda_install shellcheck shellcheck
    PATH=$PATH:${cache:?}/shellcheck/bin
  fi
  shell_scripts | tr '\n' '\0' | xargs -0 shellcheck --external-sources
}

lint_airflow() {
  ruff check --quiet --no-cache tests/airflow
  ruff format --quiet --no-cache --check --line-length 110 tests/airflow
}

lint_rust() {
  cargo fmt --all --check
  cargo clippy --workspace --all-targets -- -D warnings
  # Without the features that dev-dependencies switch on.
  cargo check --workspace
}

# shellcheck shell=bash
# Fuzzing, on the stable toolchain: coverage guidance without a sanitizer.

check_fuzzer() {
  have c++ || lacks "a C++ compiler, as c++, to build libFuzzer"
}

# fuzz_each_target SECONDS
fuzz_each_target() {
  local name names
  if ! cargo fuzz --version >/dev/null 2>&1; then
    fill_cache cargo-fuzz cargo-fuzz cargo install --locked cargo-fuzz --root
    PATH=$PATH:${cache:?}/cargo-fuzz/bin
  fi
  names=$(cargo fuzz list --fuzz-dir tests/fuzz)
  [ -n "$names" ] || die "tests/fuzz has no targets"
  for name in $names; do
    say "fuzzing $name for $1 seconds"
    cargo fuzz run --fuzz-dir tests/fuzz --sanitizer none "$name" -- -max_total_time="$1"
  done
}

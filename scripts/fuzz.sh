# shellcheck shell=bash
# Fuzzing, on the stable toolchain: coverage guidance without a sanitizer.

check_fuzzer() {
  have c++ || lacks "a C++ compiler, as c++, to build libFuzzer"
}

# fuzz_each_target SECONDS
fuzz_each_target() {
  local name names seeds
  if ! cargo fuzz --version >/dev/null 2>&1; then
    fill_cache cargo-fuzz cargo-fuzz cargo install --locked cargo-fuzz --root
    PATH=$PATH:${cache:?}/cargo-fuzz/bin
  fi
  names=$(cargo fuzz list --fuzz-dir tests/fuzz)
  [ -n "$names" ] || die "tests/fuzz has no targets"
  for name in $names; do
    say "fuzzing $name for $1 seconds"
    case $name in
      documents) seeds=(tests/fuzz/seeds/documents examples/demo) ;;
      status) seeds=(tests/cases/status tests/cases/stored) ;;
      path) seeds=(tests/fuzz/seeds/values) ;;
      *) seeds=("tests/fuzz/seeds/$name") ;;
    esac
    mkdir -p "tests/fuzz/corpus/$name"
    cargo fuzz run --fuzz-dir tests/fuzz --sanitizer none "$name" "tests/fuzz/corpus/$name" "${seeds[@]}" -- \
      -max_total_time="$1" -max_len=8192
  done
}

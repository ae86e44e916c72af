# What the steps that create a stack share. Source it after lib.sh.
# shellcheck shell=bash
# shellcheck disable=SC2154 # lib.sh sets `cache` and `scratch`.

# Without a FOREBAY_BIN from a wheel, the stack runs the unoptimised binaries that the tests use.
build_functions() {
  [[ -z ${FOREBAY_BIN:-} ]] || return 0
  need objdump
  build_forebay
  mkdir "$scratch/x86_64"
  for function in receive process retry; do
    strip -o "$scratch/x86_64/$function" "$CARGO_TARGET_DIR/debug/$function"
  done
  export FOREBAY_FUNCTIONS=$scratch/functions.zip
  python3 -m zipfile --create "$FOREBAY_FUNCTIONS" template.yaml "$scratch/x86_64"
}

# Call it after `isolate`. MiniStack would listen on every address, and gives its variables to the functions.
start_ministack() {
  export AWS_ENDPOINT_URL=http://127.0.0.1:4566 FAILING_WRITES=$scratch/failing-writes
  export HOME=$scratch SAM_CLI_POLL_DELAY=0.2 PATH=$cache/sam/bin:$PATH
  start ministack env -i BIND_HOST=127.0.0.1 SFTP_ENABLED=0 IOT_MTLS_ENABLED=0 TMPDIR="$scratch" \
    AWS_ENDPOINT_URL="$AWS_ENDPOINT_URL" AWS_EC2_METADATA_DISABLED=true FAILING_WRITES="$FAILING_WRITES" \
    "$cache/ministack/bin/python" -B tests/stack/emulator.py
  await ministack curl --fail "$AWS_ENDPOINT_URL/_ministack/health"
}

# test_stack TEST...: runs files, or single tests, of tests/stack.
test_stack() {
  PYTHONPATH=tests/stack "$cache/ministack/bin/python" -B -m unittest --verbose "$@"
}

# What every step starts with: the tools' paths, an environment that cannot reach AWS, and helpers.
# shellcheck shell=bash
set -euo pipefail

self=$(realpath "$0")
cd "$(dirname "$self")/.."

cache=${FOREBAY_CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/forebay-ci}
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target}
export FOREBAY_SAM_BUILD=$cache/sam-build

unset AWS_PROFILE AWS_DEFAULT_PROFILE AWS_SESSION_TOKEN AWS_ENDPOINT_URL_S3 AWS_ENDPOINT_URL_DYNAMODB
export AWS_ACCESS_KEY_ID=forebaylocal AWS_SECRET_ACCESS_KEY=forebaylocalsecret
export AWS_REGION=us-east-1 AWS_DEFAULT_REGION=us-east-1 AWS_ENDPOINT_URL=http://127.0.0.1:9
export AWS_EC2_METADATA_DISABLED=true SAM_CLI_TELEMETRY=0

scratch=$(mktemp -d)
declare -A servers=()

clean_up() {
  local status=$? name
  for name in "${!servers[@]}"; do
    ((status == 0)) || tail -v -n 30 "$scratch/$name.log" >&2
    stop "$name"
  done
  rm -rf "$scratch"
}
trap clean_up EXIT

fail() {
  echo "${self##*/}: $*" >&2
  exit 1
}

# need TOOL...: installs the tools that a step uses. Call it before `isolate`, which ends the network.
need() {
  .ci/install "$@"
}

# start NAME COMMAND...: runs a server until `stop NAME` or the end of the step.
start() {
  "${@:2}" >"$scratch/$1.log" 2>&1 &
  servers[$1]=$!
}

stop() {
  kill "${servers[$1]}" 2>/dev/null || true
  wait "${servers[$1]}" || true
  unset "servers[$1]"
}

# await NAME COMMAND...: waits until the command succeeds, for as long as the server lives.
await() {
  local deadline=$((SECONDS + 120))
  until "${@:2}" >/dev/null 2>&1; do
    kill -0 "${servers[$1]}" 2>/dev/null || fail "$1 ended before it answered"
    ((SECONDS < deadline)) || fail "$1 did not answer in time"
    sleep 0.2
  done
}

# isolate [PREPARE...]: runs PREPARE, then this step again in namespaces of its own. There it has
# no network but loopback, any port is free, and no process outlives it.
isolate() {
  if [[ ${FOREBAY_CI_ISOLATED:-} == "$self" ]]; then
    ip link set lo up
    return
  fi
  need ip
  "$@"
  FOREBAY_CI_ISOLATED=$self unshare --net --mount --pid --fork --mount-proc --kill-child "$self"
  exit
}

build_forebay() {
  [[ -z ${FOREBAY_BIN:-} ]] || return 0
  cargo build --locked --workspace --bins
  export FOREBAY_BIN=$CARGO_TARGET_DIR/debug/forebay
}

# check_glibc BINARY: fails unless Amazon Linux 2023, which Lambda runs too, has the binary's symbols.
check_glibc() {
  local needs available=2.34
  needs=$(objdump -T "$1" | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -n 1)
  echo "$1: $(stat -c %s "$1") bytes, needs glibc $needs"
  printf '%s\n' "$needs" "$available" | sort -V --check=quiet ||
    fail "$1 would not start: Amazon Linux 2023 has glibc $available"
}

# Optimising changes nothing that the steps check, and takes most of a build's time.
build_releases_quickly() {
  [[ -z ${FOREBAY_CI_OPTIMISE:-} ]] || return 0
  export CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16
}

# start_dev [OPTION...]: starts `forebay dev` on the step's data, and takes on its variables.
start_dev() {
  start dev "$FOREBAY_BIN" dev --data "$scratch/data" --port 8787 "$@"
  await dev curl --fail http://127.0.0.1:8787/health
  # shellcheck source=/dev/null
  source "$scratch/data/env"
}

# call_dynamodb ENDPOINT OPERATION JSON
call_dynamodb() {
  curl --silent --show-error --fail "$1" --data "$3" \
    --aws-sigv4 "aws:amz:$AWS_REGION:dynamodb" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
    --header "Content-Type: application/x-amz-json-1.0" --header "X-Amz-Target: DynamoDB_20120810.$2"
}

# expect CLAIM FILTER JSON: fails unless the jq filter is true of the JSON.
expect() {
  [[ $(jq "$2" <<<"$3") == true ]] || fail "expected that $1, but got: $3"
  echo "ok: $1"
}

#!/usr/bin/env bash
# Runs a command against the stand-in for CANN; see tests/fake_cann/README.md.
set -euo pipefail

usage() {
    echo "usage: $0 [--soc a2a3|a5] [--acl-only] CMD..." >&2
    exit 2
}

names_a5() {
    local word previous=
    for word in "$@"; do
        [[ $word == --platform=a5 || ($previous == --platform && $word == a5) ]] && return 0
        previous=$word
    done
    return 1
}

variant=
while [[ $# -gt 0 ]]; do
    case $1 in
        --soc)
            [[ ${2:-} == a2a3 || ${2:-} == a5 ]] || usage
            export FAKE_CANN_SOC=$2
            shift 2
            ;;
        --acl-only) variant=/acl-only && shift ;;
        --) shift && break ;;
        -*) usage ;;
        *) break ;;
    esac
done
[[ $# -gt 0 ]] || usage
if [[ -z ${FAKE_CANN_SOC:-} ]] && names_a5 "$@"; then
    export FAKE_CANN_SOC=a5
fi

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
out=$(realpath -m "${CARGO_TARGET_DIR:-$repo/target}/fake-cann")
"$repo/tests/fake_cann/build.sh" "$out" </dev/null >&2

if [[ -z ${SIMPLER_IMAGES_PATH:-} ]]; then
    arch=${FAKE_CANN_DEVICE_ARCH:-$(uname -m)}
    # Both variants name the full home here, so that going from one to the other rebuilds nothing.
    if ! output=$(ASCEND_HOME_PATH=$out "$repo/scripts/build-images.sh" \
        --arch "$arch" --out "$out/images-$arch" 2>&1 </dev/null); then
        printf '%s\n' "$output" >&2
        exit 1
    fi
    export SIMPLER_IMAGES_PATH=$out/images-$arch
fi
# Each command has devices of its own, and so locks of its own.
if [[ -z ${SIMPLER_LOCK_PATH:-} ]]; then
    for locks in "$out"/locks/*; do
        [[ -d /proc/${locks##*/} ]] || rm -rf "$locks"
    done
    export SIMPLER_LOCK_PATH=$out/locks/$$
fi
export ASCEND_HOME_PATH=$out$variant
exec "$@"

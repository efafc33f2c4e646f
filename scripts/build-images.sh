#!/usr/bin/env bash
# Builds all that runs on an NPU, and puts it where `simpler` looks.
set -euo pipefail

usage() {
    cat <<'TEXT'
usage: build-images.sh [--out DIR] [--features LIST] [--arch ARCH]

  --out DIR        where to put the images [default: ~/.local/share/simpler/images]
  --features LIST  the device-side Cargo features of your `simpler` build [default: dfx]
  --arch ARCH      the AICPUs' architecture; only a stand-in for CANN has another [default: aarch64]

It needs CANN's set_env.sh to have been sourced, and Rust's aarch64-unknown-linux-gnu target.
TEXT
}

fail() {
    echo "build-images.sh: $*" >&2
    exit 1
}

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
out=${XDG_DATA_HOME:-$HOME/.local/share}/simpler/images features=dfx arch=aarch64
while (($#)); do
    case $1:$(($# > 1)) in
    --out:1) out=$2 ;;
    --features:1) features=$2 ;;
    --arch:1) arch=$2 ;;
    -h:* | --help:*) usage && exit ;;
    *) usage >&2 && exit 2 ;;
    esac
    shift 2
done

bin=${ASCEND_HOME_PATH:-/usr/local/Ascend/cann}/bin
[[ -x $bin/ccec && -x $bin/ld.lld ]] || fail "no ccec and ld.lld in $bin; source CANN's set_env.sh first"
triple=$arch-unknown-linux-gnu
[[ -d $(rustc --print target-libdir --target "$triple") ]] || fail "run: rustup target add $triple"
mkdir -p "$out"
exec 9>"$out/.lock"
flock 9
scratch=$(mktemp -d "$out/.build.XXXXXX")
trap 'rm -rf "$scratch"' EXIT

# Moves a finished file into place, so that no run ever reads half of one.
deliver() {
    mkdir -p "$(dirname "$out/$2")"
    cmp -s "$1" "$out/$2" && touch "$out/$2" || mv "$1" "$out/$2"
}

build_aicpu() {
    local target=${CARGO_TARGET_DIR:-$root/target}/images linker=() name
    # The images link to no C library, so Rust's own linker will do for another architecture.
    if [[ $arch != "$(uname -m)" ]]; then
        linker=(--config "target.$triple.linker='$(command -v "$arch-linux-gnu-gcc" || echo rust-lld)'")
    fi
    # The user's flags are for the host, and may name its CPU.
    RUSTFLAGS='' cargo build --locked --release --manifest-path "$root/onboard/images/Cargo.toml" \
        --target "$triple" --target-dir "$target" "${linker[@]}" --no-default-features --features "$features"
    for name in bootstrap runtime workloads; do
        cp "$target/$triple/release/libsimpler_${name}_image.so" "$scratch/library"
        deliver "$scratch/library" "aicpu/$name.so"
    done
}

# is_fresh IMAGE SOURCE
is_fresh() {
    local input
    for input in "$2" "$root"/include/simpler/*.h "$bin/ccec" "${BASH_SOURCE[0]}"; do
        [[ $out/$1 -nt $input ]] || return 1
    done
}

# compile CHIP KIND SOURCE: leaves $scratch/KIND.o
compile() {
    local core=c220 unit=cube defines=(-DSIMPLER_CHIP="$1")
    [[ $1 == a2a3 ]] || core=c310 defines+=(-DSIMPLER_A5)
    [[ $2 == aic ]] || unit=vec
    "$bin/ccec" -c -O3 -g -x cce -Wall -std=c++17 --cce-aicore-only "--cce-aicore-arch=dav-$core-$unit" \
        -mllvm -cce-aicore-stack-size=0x8000 -mllvm -cce-aicore-function-stack-size=0x8000 \
        -mllvm -cce-aicore-record-overflow=false -mllvm -cce-aicore-addr-transform \
        -mllvm -cce-aicore-dcci-insert-for-scalar=false \
        "${defines[@]}" -I "$root/include" -o "$scratch/$2.o" "$3"
}

build_aicore() {
    local chip=$1 source=$root/aicore/cce/resident.cpp name kind
    if ! is_fresh "$chip/resident.elf" "$source"; then
        compile "$chip" aic "$source"
        compile "$chip" aiv "$source"
        "$bin/ld.lld" -m aicorelinux -Ttext=0 -static -n "$scratch/aic.o" "$scratch/aiv.o" -o "$scratch/image"
        deliver "$scratch/image" "$chip/resident.elf"
    fi
    # workloads/cce/WORKLOAD/KERNEL.KIND.cpp becomes CHIP/WORKLOAD/KERNEL.elf.
    for source in "$root"/workloads/cce/*/*.cpp; do
        IFS=. read -r name kind _ <<<"${source#"$root/workloads/cce/"}"
        is_fresh "$chip/$name.elf" "$source" && continue
        compile "$chip" "$kind" "$source"
        "$bin/ld.lld" -e kernel_entry "$scratch/$kind.o" -o "$scratch/image"
        deliver "$scratch/image" "$chip/$name.elf"
    done
}

build_aicpu
build_aicore a2a3
build_aicore a5
echo "the images are in $out"

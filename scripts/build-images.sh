#!/usr/bin/env bash
# Builds all that runs on an NPU, and puts it where `simpler` looks.
set -euo pipefail

usage() {
    cat <<'TEXT'
usage: build-images.sh [--out DIR] [--features LIST]      simpler's own images
       build-images.sh --out DIR --library CRATE          your orchestration library, as DIR/libNAME.so
       build-images.sh --out DIR --kernel NAME.KIND.cpp   your aic or aiv kernel, as DIR/CHIP/NAME.elf

  --out DIR        where to put them [default: ~/.local/share/simpler/images]
  --features LIST  the device-side Cargo features of your `simpler` build [default: dfx]
  --arch ARCH      the AICPUs' architecture; only a stand-in for CANN has another [default: aarch64]

It needs CANN's set_env.sh to have been sourced, and Rust's aarch64-unknown-linux-gnu target.
A kernel finds the PTO tile library in PTO_ISA_ROOT.
TEXT
}

fail() {
    echo "build-images.sh: $*" >&2
    exit 1
}

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
out=${XDG_DATA_HOME:-$HOME/.local/share}/simpler/images features=dfx arch=aarch64 library='' kernel=''
while (($#)); do
    case $1:$(($# > 1)) in
    --out:1) out=$2 ;;
    --features:1) features=$2 ;;
    --arch:1) arch=$2 ;;
    --library:1) library=$2 ;;
    --kernel:1) kernel=$2 ;;
    -h:* | --help:*) usage && exit ;;
    *) usage >&2 && exit 2 ;;
    esac
    shift 2
done

bin=${ASCEND_HOME_PATH:-/usr/local/Ascend/cann}/bin
mkdir -p "$out"
exec 9>"$out/.lock"
flock 9
# The lock keeps other builds out, so this is at most what a killed one left.
scratch=$out/.simpler-build
rm -rf "$scratch"
mkdir "$scratch"
trap 'rm -rf "$scratch"' EXIT

# Moves $scratch/image into place, so that no run ever reads half of a file.
deliver() {
    mkdir -p "$(dirname "$out/$1")"
    [[ ! -e $out/$1 ]] || chmod --reference="$out/$1" "$scratch/image"
    mv "$scratch/image" "$out/$1"
}

# build_libraries CRATE [FLAG...]: lists the shared libraries that it has built.
build_libraries() {
    local triple=$arch-unknown-linux-gnu crate=$1 settings=()
    [[ -d $(rustc --print target-libdir --target "$triple") ]] || fail "run: rustup target add $triple"
    # The images link to no C library, so Rust's own linker will do for another architecture.
    if [[ $arch != "$(uname -m)" ]]; then
        settings=(--config "target.$triple.linker='$(command -v "$arch-linux-gnu-gcc" || echo rust-lld)'")
    fi
    # The user's flags are for the host, and may name its CPU.
    RUSTFLAGS='' cargo build --release --manifest-path "$crate/Cargo.toml" --target "$triple" \
        --target-dir "${CARGO_TARGET_DIR:-$root/target}/images" "${settings[@]}" \
        --config 'profile.release.panic="abort"' --message-format json-render-diagnostics "${@:2}" >"$scratch/messages"
    grep -F '"kind":["cdylib"]' "$scratch/messages" | grep -o '"filenames":\["[^"]*' | cut -d '"' -f 4 ||
        fail "$crate has no library with crate-type = [\"cdylib\"]"
}

# The built-in AICore images and all that they come from, by content. File times would miss another
# checkout, another CANN and a damaged image.
fingerprint() {
    sha256sum "$bin"/{ccec,ld.lld} "$root"/{scripts/build-images.sh,toolchain/src/aicore-flags.txt} \
        "$root"/{include/simpler/*,aicore/cce/*,workloads/cce/*/*} || :
    (cd "$out" && sha256sum {a2a3,a5}/{resident,*/*}.elf) || :
} 2>/dev/null

# aicore_flags WORD...: prints the flags of the build that these words describe, one to a line.
aicore_flags() {
    local conditions flags word
    while read -r conditions flags; do
        [[ -n $flags ]] || continue
        for word in ${conditions//,/ }; do
            [[ " any $* " == *" $word "* ]] || continue 2
        done
        printf '%s\n' "${flags// /$'\n'}"
    done <"$root/toolchain/src/aicore-flags.txt"
}

# compile resident|kernel CHIP KIND SOURCE: leaves $scratch/KIND.o
compile() {
    [[ -x $bin/ccec && -x $bin/ld.lld ]] || fail "no ccec and ld.lld in $bin; source CANN's set_env.sh first"
    local flags
    mapfile -t flags < <(aicore_flags cce "$1" "$2" "$3")
    flags+=(-I "$root/include" -I "$root/include/peer")
    if [[ $1 == kernel && -n ${PTO_ISA_ROOT:-} ]]; then
        flags+=(-I "$PTO_ISA_ROOT/include" -I "$PTO_ISA_ROOT/include/pto")
    fi
    "$bin/ccec" "${flags[@]}" -o "$scratch/$3.o" "$4"
}

build_resident() {
    local chip source=$root/aicore/cce/resident.cpp
    for chip in a2a3 a5; do
        compile resident "$chip" aic "$source"
        compile resident "$chip" aiv "$source"
        "$bin/ld.lld" -m aicorelinux -Ttext=0 -static -n "$scratch/aic.o" "$scratch/aiv.o" -o "$scratch/image"
        deliver "$chip/resident.elf"
    done
}

# build_kernel SOURCE [FOLDER/]
build_kernel() {
    [[ $(basename "$1") =~ ^(.+)\.(aic|aiv)\.cpp$ ]] || fail "$1 must be named NAME.aic.cpp or NAME.aiv.cpp"
    local chip image=${2:-}${BASH_REMATCH[1]}.elf kind=${BASH_REMATCH[2]}
    for chip in a2a3 a5; do
        compile kernel "$chip" "$kind" "$1"
        "$bin/ld.lld" -e kernel_entry "$scratch/$kind.o" -o "$scratch/image"
        deliver "$chip/$image"
    done
}

[[ -z $kernel ]] || build_kernel "$kernel"
if [[ -n $library ]]; then
    build_libraries "$library" >"$scratch/built"
    while read -r file; do
        cp "$file" "$scratch/image" && deliver "$(basename "$file")"
    done <"$scratch/built"
elif [[ -z $kernel ]]; then
    if [[ ! -f $out/.fingerprint || $(fingerprint) != "$(<"$out/.fingerprint")" ]]; then
        build_resident
        for source in "$root"/workloads/cce/*/*.cpp; do
            build_kernel "$source" "$(basename "$(dirname "$source")")/"
        done
        fingerprint >"$out/.fingerprint"
    fi
    build_libraries "$root/onboard/images" --locked --no-default-features --features "$features" >"$scratch/built"
    while read -r file; do
        name=${file##*/libsimpler_}
        cp "$file" "$scratch/image" && deliver "aicpu/${name/_image/}"
    done <"$scratch/built"
fi
echo "built into $out"

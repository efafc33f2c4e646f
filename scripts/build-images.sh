#!/usr/bin/env bash
# Builds all that runs on an NPU, and puts it where `simpler` looks.
set -euo pipefail

usage() {
    cat <<'TEXT'
usage: build-images.sh [--out DIR] [--features LIST]      simpler's own images
       build-images.sh --out DIR --library CRATE          your orchestration library, as DIR/libNAME.so
       build-images.sh --out DIR --kernel NAME.KIND.cpp   your aic or aiv kernel, as DIR/CHIP/NAME.elf
       build-images.sh --out DIR --kernel NAME.KIND.rs    the same, from Rust

  --out DIR        where to put them [default: ~/.local/share/simpler/images]
  --features LIST  the device-side Cargo features of your `simpler` build [default: dfx]
  --core cpp|rust  the source of the cores' loop and of vector's kernels; see docs/guides/onboard.md [default: cpp]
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
out=${XDG_DATA_HOME:-$HOME/.local/share}/simpler/images features=dfx core=cpp arch=aarch64 library='' kernel=''
while (($#)); do
    case $1:$(($# > 1)) in
    --out:1) out=$2 ;;
    --features:1) features=$2 ;;
    --core:1) core=$2 ;;
    --arch:1) arch=$2 ;;
    --library:1) library=$2 ;;
    --kernel:1) kernel=$2 ;;
    -h:* | --help:*) usage && exit ;;
    *) usage >&2 && exit 2 ;;
    esac
    shift 2
done
[[ $core == cpp || $core == rust ]] || fail "--core is cpp or rust, and not $core"

triple=$arch-unknown-linux-gnu target=${CARGO_TARGET_DIR:-$root/target}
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

require_rust_target() {
    [[ -d $(rustc --print target-libdir --target "$triple") ]] || fail "run: rustup target add $triple"
}

# build_libraries CRATE [FLAG...]: lists the shared libraries that it has built.
build_libraries() {
    local crate=$1 settings=()
    require_rust_target
    # The images link to no C library, so Rust's own linker will do for another architecture.
    if [[ $arch != "$(uname -m)" ]]; then
        settings=(--config "target.$triple.linker='$(command -v "$arch-linux-gnu-gcc" || echo rust-lld)'")
    fi
    # The user's flags are for the host, and may name its CPU.
    RUSTFLAGS='' cargo build --release --manifest-path "$crate/Cargo.toml" --target "$triple" \
        --target-dir "$target/images" "${settings[@]}" \
        --config 'profile.release.panic="abort"' --message-format json-render-diagnostics "${@:2}" >"$scratch/messages"
    grep -F '"kind":["cdylib"]' "$scratch/messages" | grep -o '"filenames":\["[^"]*' | cut -d '"' -f 4 ||
        fail "$crate has no library with crate-type = [\"cdylib\"]"
}

# The built-in AICore images and all that they come from, by content. File times would miss another
# checkout, another CANN and a damaged image.
fingerprint() {
    sha256sum "$bin"/{ccec,ld.lld} "$root"/{scripts/build-images.sh,toolchain/src/aicore-flags.txt} \
        "$root"/{include/simpler/*,aicore/cce/*,device/workloads/cce/*/*} || :
    (cd "$out" && sha256sum {a2a3,a5}/{resident,*/*}.elf) || :
} 2>/dev/null

# aicore_flags WORD...: prints the flags of the command that these words describe, one to a line.
aicore_flags() {
    local conditions flags word
    while read -r conditions flags; do
        [[ -n $flags ]] || continue
        for word in ${conditions//,/ }; do
            [[ " $* " == *" $word "* ]] || continue 2
        done
        printf '%s\n' "${flags// /$'\n'}"
    done <"$root/toolchain/src/aicore-flags.txt"
}

require_cann() {
    [[ -x $bin/$1 && -x $bin/ld.lld ]] || fail "no $1 and ld.lld in $bin; source CANN's set_env.sh first"
}

# compile resident|kernel CHIP KIND SOURCE: leaves $scratch/KIND.o
compile() {
    require_cann ccec
    local flags
    mapfile -t flags < <(aicore_flags compile cce "$1" "$2" "$3")
    flags+=(-I "$root/include" -I "$root/include/peer")
    if [[ $1 == kernel && -n ${PTO_ISA_ROOT:-} ]]; then
        flags+=(-I "$PTO_ISA_ROOT/include" -I "$PTO_ISA_ROOT/include/pto")
    fi
    "$bin/ccec" "${flags[@]}" -o "$scratch/$3.o" "$4"
}

# translate SOURCE KIND...: leaves a Rust file as $scratch/KIND.ll, for CANN's compiler.
translate() {
    local route=$root/aicore/ir kind
    local cargo=(--quiet --locked --manifest-path "$route/Cargo.toml" --target-dir "$target/core-ir")
    local libraries=$target/core-ir/$triple/release
    require_rust_target
    # An incremental build would keep small functions from being inlined across crates.
    RUSTFLAGS='' CARGO_INCREMENTAL=0 cargo build "${cargo[@]}" --package simpler-npu --release --target "$triple"
    rustc "@$route/rustc-flags.txt" --target "$triple" --extern "simpler_npu=$libraries/libsimpler_npu.rlib" \
        -L "dependency=$libraries/deps" -L "dependency=$target/core-ir/release/deps" -o "$scratch/rustc.ll" "$1"
    for kind in "${@:2}"; do
        cargo run "${cargo[@]}" --package simpler-ir-rewrite -- "$kind" <"$scratch/rustc.ll" >"$scratch/$kind.ll" ||
            fail "$1 cannot be built for an AICore"
    done
}

# compile_ir resident|kernel CHIP KIND OBJECT: compiles $scratch/KIND.ll
compile_ir() {
    require_cann bisheng
    local flags
    mapfile -t flags < <(aicore_flags compile ir "$1" "$2" "$3")
    "$bin/bisheng" "${flags[@]}" -o "$4" "$scratch/$3.ll"
}

build_resident() {
    local chip kind flags objects source=resident.cpp
    if [[ $core == rust ]]; then
        source=rust_entry.cpp
        translate "$root/aicore/ir/resident.rs" aic aiv
    fi
    for chip in a2a3 a5; do
        objects=()
        for kind in aic aiv; do
            compile resident "$chip" "$kind" "$root/aicore/cce/$source"
            objects+=("$scratch/$kind.o")
            if [[ $core == rust ]]; then
                compile_ir resident "$chip" "$kind" "$scratch/$kind-loop.o"
                objects+=("$scratch/$kind-loop.o")
            fi
        done
        mapfile -t flags < <(aicore_flags link resident "$chip")
        "$bin/ld.lld" "${flags[@]}" "${objects[@]}" -o "$scratch/image"
        deliver "$chip/resident.elf"
    done
}

# build_kernel SOURCE [FOLDER/]
build_kernel() {
    [[ $(basename "$1") =~ ^(.+)\.(aic|aiv)\.(cpp|rs)$ ]] ||
        fail "$1 must be named NAME.aic.cpp or NAME.aiv.cpp, or the same with .rs"
    local chip flags image=${2:-}${BASH_REMATCH[1]}.elf kind=${BASH_REMATCH[2]} language=${BASH_REMATCH[3]}
    [[ $language == cpp ]] || translate "$1" "$kind"
    for chip in a2a3 a5; do
        case $language in
        cpp) compile kernel "$chip" "$kind" "$1" ;;
        rs) compile_ir kernel "$chip" "$kind" "$scratch/$kind.o" ;;
        esac
        mapfile -t flags < <(aicore_flags link kernel "$chip" "$kind")
        "$bin/ld.lld" "${flags[@]}" "$scratch/$kind.o" -o "$scratch/image"
        deliver "$chip/$image"
    done
}

build_own_core_images() {
    local source workload in_rust
    build_resident
    for source in "$root"/device/workloads/cce/*/*.cpp; do
        workload=$(basename "$(dirname "$source")")
        in_rust=$root/device/workloads/rust/$workload/$(basename "$source" .cpp).rs
        [[ $core == cpp || ! -f $in_rust ]] || source=$in_rust
        build_kernel "$source" "$workload/"
    done
}

[[ -z $kernel ]] || build_kernel "$kernel"
if [[ -n $library ]]; then
    build_libraries "$library" >"$scratch/built"
    while read -r file; do
        cp "$file" "$scratch/image" && deliver "$(basename "$file")"
    done <"$scratch/built"
elif [[ -z $kernel ]]; then
    # Only the C++ build has a fingerprint. It covers the images, so one from Rust does not match it.
    if [[ $core == rust ]]; then
        build_own_core_images
    elif [[ ! -f $out/.fingerprint || $(fingerprint) != "$(<"$out/.fingerprint")" ]]; then
        build_own_core_images
        fingerprint >"$out/.fingerprint"
    fi
    build_libraries "$root/onboard/images" --locked --no-default-features --features "$features" >"$scratch/built"
    while read -r file; do
        name=${file##*/libsimpler_}
        cp "$file" "$scratch/image" && deliver "aicpu/${name/_image/}"
    done <"$scratch/built"
fi
echo "built into $out"

#!/usr/bin/env bash
# Builds the stand-in, the toy images and the rules program under OUT, and runs every case.
set -euo pipefail

if [[ $# -ne 1 ]]; then
    echo "usage: $0 OUT" >&2
    exit 2
fi
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
out=$(realpath -m "$1")
"$here/../build.sh" "$out"

arch=${FAKE_CANN_DEVICE_ARCH:-$(uname -m)}
device_compiler=g++
[[ $arch == "$(uname -m)" ]] || device_compiler=$arch-linux-gnu-g++
flags=(-std=c++17 -Wall -Wextra -Werror)
toys=$out/rules-$arch

# toy NAME SOURCE [FLAG]
toy() {
    "$device_compiler" "${flags[@]}" -O1 -shared -fPIC "$here/toy_$2.cpp" -o "$toys/$1.so" "${@:3}"
}

build() {
    toy aicpu aicpu -ldl
    for version in 1 2; do toy "bootstrap-$version" bootstrap "-DVERSION=$version"; done
    for flaw in 0 1 2 3; do toy "cores-$flaw" cores "-DFLAW=$flaw"; done
    printf '#include "%s"\n' "$here"/main.cpp "$here"/*_cases.cpp |
        g++ "${flags[@]}" -pthread -x c++ - -o "$toys/rules" -L"$out/lib64" \
            "-Wl,-rpath,\$ORIGIN/../lib64" -lacl_rt -lruntime -lascend_hal -lunified_dlog -ldl
}

mkdir -p "$toys"
exec 9>"$toys/.lock"
flock 9
[[ -e $toys/rules && -z $(find "$here" -newer "$toys/rules" -print -quit) ]] || build

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
ln -s "$out/acl-only" acl-only
# The cases choose their own settings.
unset FAKE_CANN_{SOC,CLUSTERS,DEVICES,BUSY,LOG,FAIL,HANG} ASCEND_GLOBAL_LOG_LEVEL LD_LIBRARY_PATH
"$toys/rules" "$toys"

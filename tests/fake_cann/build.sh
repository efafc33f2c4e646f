#!/usr/bin/env bash
# Builds the stand-in for CANN in OUT, which then serves as ASCEND_HOME_PATH. OUT/acl-only is the
# same without libruntime.so. Only what is stale is built, and several builds may run at once.
set -euo pipefail

if [[ $# -ne 1 ]]; then
    echo "usage: $0 OUT" >&2
    exit 2
fi
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
mkdir -p "$1"/{bin,lib64,libexec,tools/hcc/bin,acl-only/lib64}
cd "$1"
exec 9>.lock
flock 9

arch=${FAKE_CANN_DEVICE_ARCH:-$(uname -m)}
device_compiler=g++
[[ $arch == "$(uname -m)" ]] || device_compiler=$arch-linux-gnu-g++
flags=(-std=c++17 -O1 -Wall -Wextra -Werror -U_FORTIFY_SOURCE -pthread -fvisibility=hidden)
# The checks at exit need the libraries to stay loaded until then.
library=(-shared -fPIC -z nodelete -z defs)

# stale TARGET PATH...
stale() {
    [[ ! -e $1 || -n $(find "${@:2}" "$here/shared" "$here/build.sh" -newer "$1" -print -quit) ]]
}

# compile COMPILER TARGET ARGUMENT...; a process that uses the old file keeps it.
compile() {
    "$1" "${flags[@]}" -o "$2.new" "${@:3}"
    mv "$2.new" "$2"
}

# One translation unit for a whole folder, since the standard headers take most of the time.
whole() {
    printf '#include "%s"\n' "$here/$1"/*.cpp
}

build_device() {
    stale "libexec/device-$arch" "$here/device" || return 0
    whole device | compile "$device_compiler" "libexec/device-$arch" -rdynamic -x c++ - -ldl
}

build_state() {
    stale lib64/libfake_cann.so "$here/host" || return 0
    whole host | compile g++ lib64/libfake_cann.so "${library[@]}" -Wl,-soname,libfake_cann.so \
        -x c++ - -ldl
}

# build_api NAME SOURCE
build_api() {
    stale "lib64/$1" "$here/api" lib64/libfake_cann.so || return 0
    compile g++ "lib64/$1" "${library[@]}" "-Wl,-soname,$1" "-Wl,-rpath,\$ORIGIN" \
        "-Wl,--version-script,$here/api/exports.map" "$here/api/$2" -Llib64 -lfake_cann
}

# link TARGET NAME
link() {
    [[ $(readlink "$2") == "$1" ]] || ln -sfn "$1" "$2"
}

build_device &
device=$!
build_state
build_api libacl_rt.so acl.cpp &
acl=$!
build_api libruntime.so rts.cpp
build_api libascend_hal.so hal.cpp
build_api libunified_dlog.so dlog.cpp
wait "$device"
wait "$acl"

for tool in bisheng ccec ld.lld; do
    link "$here/compiler/$tool" "bin/$tool"
done
link "$here/compiler/aicpu-g++" tools/hcc/bin/aarch64-target-linux-gnu-g++
for name in libfake_cann.so libacl_rt.so libascend_hal.so libunified_dlog.so; do
    link "../../lib64/$name" "acl-only/lib64/$name"
done
link ../bin acl-only/bin
link ../tools acl-only/tools

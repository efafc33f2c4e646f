#!/usr/bin/env bash
# Replays one task on CANN's cycle-level simulator. Source CANN's set_env.sh first.
#   bash collect.sh build      compiles the kernels and the host program
#   bash collect.sh collect    runs them under msprof, and leaves trace.json
# shellcheck disable=SC2154  # settings.sh sets soc, device, minutes and flags
set -euo pipefail
shopt -s nullglob
CDPATH='' cd -- "$(dirname -- "$0")"
# shellcheck source=/dev/null
source ./settings.sh

cann=${ASCEND_HOME_PATH:?source the set_env.sh of CANN first}
platform=$cann/$(uname -m)-linux
model=$platform/simulator/$soc/lib
export LD_LIBRARY_PATH=$PWD:$model:$cann/lib64:$platform/devlib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

fail() {
    echo "$1" >&2
    exit 1
}

build() {
    local includes=(-I . -I "$cann/include" -I "$cann/pkg_inc" -I "$cann/pkg_inc/profiling"
        -I "$cann/pkg_inc/runtime/runtime")
    bisheng -c -xcce -O2 -std=c++17 -fPIC "${flags[@]}" "${includes[@]}" \
        -fenable-matrix --cce-aicore-enable-tl -Xhost-start -Xhost-end -DREGISTER_BASE \
        -mllvm -cce-aicore-record-overflow=true \
        -mllvm -cce-aicore-stack-size=0x8000 -mllvm -cce-aicore-function-stack-size=0x8000 \
        -mllvm -cce-aicore-addr-transform -mllvm -cce-aicore-dcci-insert-for-scalar=false \
        -o replay_kernel.o replay_kernel.cpp
    bisheng -shared --cce-fatobj-link -o libreplay_kernel.so replay_kernel.o
    # The model's runtime goes before the real one, whose place it takes.
    bisheng -xc++ -O2 -std=c++17 "${includes[@]}" -o replay_host replay_host.cpp \
        -L . -L "$model" -L "$cann/lib64" -Wl,--no-as-needed \
        -lreplay_kernel -lruntime_camodel -lascendcl -ltiling_api -lplatform -lc_sec -lnnopbase -lstdc++ -lm -ldl
}

collect() {
    rm -rf collected exported trace.json
    mkdir collected exported
    REPLAY_MEMORY=$PWD/memory.bin REPLAY_DEVICE=$device msprof op simulator \
        --application=./replay_host --kernel-name=replay_entry --launch-count=1 \
        --soc-version="$soc" --timeout="$minutes" --output=collected
    local dumps=(collected/OPPROF_*/device0/tmp_dump collected/OPPROF_*/dump)
    ((${#dumps[@]})) || fail "msprof left no dump under $PWD/collected"
    msprof op simulator --export="${dumps[0]}" --output=exported
    local traces=(exported/OPPROF_*/simulator/trace.json)
    ((${#traces[@]})) || fail "msprof exported no simulator/trace.json under $PWD/exported"
    cp "${traces[0]}" trace.json
}

case ${1:-} in
build | collect) "$1" ;;
*) fail "usage: bash collect.sh build|collect" ;;
esac

#!/usr/bin/env bash
# Runs the speed benchmark beside Taskflow and oneTBB, and installs them first if they are missing.
# Arguments go to the benchmark.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
baselines=$PWD/target/baselines
taskflow=$baselines/taskflow
cxx=${CXX:-c++}

# require COMMAND PURPOSE
require() {
    if ! command -v "$1" >/dev/null; then
        echo "bench.sh: $1 is not on PATH; it is needed to $2" >&2
        exit 1
    fi
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        require sudo "run '$*' as root"
        sudo "$@"
    fi
}

require cargo "build the benchmark"
require "$cxx" "compile the baselines (set CXX to use another C++20 compiler)"
mkdir -p "$baselines"

if [[ ! -f $taskflow/include/taskflow/taskflow.hpp ]]; then
    require micromamba "install Taskflow (or put Taskflow's headers in $taskflow/include)"
    micromamba create --yes --quiet --prefix "$taskflow" --override-channels \
        --channel conda-forge taskflow=4 >&2
fi

if ! "$cxx" -E -x c++ - <<<'#include <oneapi/tbb/version.h>' &>/dev/null; then
    require apt-get "install oneTBB (or install its development package yourself)"
    as_root apt-get update -qq >&2
    as_root apt-get install --yes -qq libtbb-dev >&2
fi

"$cxx" -std=c++20 -O3 -DNDEBUG -Wall -Wextra -pthread -isystem "$taskflow/include" \
    benches/baselines/graphs.cpp -o "$baselines/graphs" -ltbb

if [[ $# == 0 || " $* " == *" instructions "* ]]; then
    if ! command -v valgrind >/dev/null; then
        require apt-get "install valgrind"
        as_root apt-get update -qq >&2
        as_root apt-get install --yes -qq valgrind >&2
    fi
    BENCH_WITHOUT_DFX=$(cargo bench --bench speed --no-run --no-default-features --features cli,sim,host-strace 2>&1 |
        tee >(cat >&2) | sed -n 's/.*Executable.*(\(.*\))$/\1/p')
    export BENCH_WITHOUT_DFX
fi

if [[ ($# == 0 || " $* " == *" tiles "*) && -n ${PTO_ISA_ROOT:-} && -z ${BENCH_OPENBLAS:-} ]]; then
    export BENCH_OPENBLAS=$baselines/openblas/lib/libopenblas.so.0
    if [[ ! -f $BENCH_OPENBLAS ]]; then
        require micromamba "install OpenBLAS (or set BENCH_OPENBLAS to its shared library)"
        micromamba create --yes --quiet --prefix "$baselines/openblas" --override-channels \
            --channel conda-forge libopenblas >&2
    fi
fi

scale=../shared/tools/scale-capture
if [[ ($# == 0 || " $* " == *" tools "*) && -z ${BENCH_CAPTURES:-} && -f $scale ]]; then
    export BENCH_CAPTURES=$PWD/target/captures
    if [[ ! -f $BENCH_CAPTURES/small/capture/name_map.json ]]; then
        require python3 "make the large inputs"
        python3 "$scale" "$BENCH_CAPTURES/large"
        python3 "$scale" "$BENCH_CAPTURES/small" --tasks 10000 --log-bytes 10000000
    fi
    if ! type -P time >/dev/null; then
        require apt-get "install GNU time"
        as_root apt-get update -qq >&2
        as_root apt-get install --yes -qq time >&2
    fi
fi

BENCH_BASELINES=$baselines/graphs exec cargo bench --bench speed -- "$@"

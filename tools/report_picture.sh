#!/bin/sh
# Makes docs/report.png: runs a small suite on two cards of the fake HIP runtime and photographs its page.
# Usage: tools/report_picture.sh RLIT [PAGE], which also keeps the page. Needs cc and chromium.
set -eu
project=$(cd "$(dirname "$0")/.." && pwd)
rlit=$(realpath "$1")
page=$(realpath "${2:-/dev/null}")
work=$(mktemp -d /tmp/demo.XXXX)
trap 'rm -rf "$work"' EXIT

mkdir "$work/runtime"
cd "$project/tests/fake-hip"
cc -shared -fPIC -fvisibility=hidden -DROCM=5 -DSPARSE runtime.c cards.c -ldl \
  -Wl,-soname,libamdhip64.so -o "$work/runtime/libamdhip64.so"
cc hold.c "$work/runtime/libamdhip64.so" -o "$work/runtime/hold"
cd "$work"
# The page shows the command as it was typed.
ln -s "$rlit" runtime/rlit
printf 'gfx90a %s 0 0 0\ngfx1100 %s 0 0 0\n' $((32 << 30)) $((16 << 30)) >runtime/cards

cat >lit.cfg.toml <<'END'
name = "kernels"
suffixes = [".hip", ".cpp"]
skip-patterns = ["peer access is turned off"]
[backends.hip]
suffixes = [".hip", ".cpp"]
[backends.host]
suffixes = [".cpp"]
END

# add NAME GIB SECONDS [LINE...]: a test that holds that much memory for that long.
add() {
  name=$1 size=$2G seconds=$3
  shift 3
  mkdir -p "$(dirname "$name")"
  printf '// %s\n' "REQUIRES: host || gpu-mem>=$size" "RUN: %{run} %if hip %{hold $size%} %else %{sleep%} $seconds" "$@" >"$name"
}
add blas/axpy.cpp 2 1.1
add blas/dot.cpp 2 0.9
add blas/gemm.hip 12 2.6
add blas/gemm-large.hip 24 1.8
add blas/trsm.hip 6 1.9
add fft/batched.hip 9 1.7
add fft/radix2.cpp 3 1.3
add fft/volume.hip 48 1
add memory/pool.hip 5 2.2
add memory/peer.hip 2 0.7 "RUN: %{run} sh -c 'echo peer access is turned off; exit 77'"
add reduce/argmax.cpp 3 1.0
add reduce/histogram.hip 4 1.4 "ALLOW_RETRIES: 1" \
  "RUN: %if arch-gfx90a %{ test -e %t || not touch %t %}"
add reduce/scan.hip 5 1.5 \
  "RUN: echo total %if arch-gfx1100 %{2016%} %else %{2080%} | FileCheck %s" "CHECK: total 2080"
add sort/merge.cpp 4 1.6
add sort/radix.hip 7 2.0
add stencil/heat.cpp 3 2.1
add stencil/wave.hip 6 1.2 "REQUIRES: warp-size>=64"

PATH=$work/runtime:$PATH LD_LIBRARY_PATH=$work/runtime RLIT_LEASE_DIR=$work/leases \
  rlit -j16 --html report.html . || test $? = 1
cp report.html "$page"

# Chromium's sandbox refuses to run as root.
sandbox=$(test "$(id -u)" != 0 || echo --no-sandbox)
chromium --headless --log-level=3 --disable-gpu --disable-quic --no-first-run --disable-background-networking \
  --disable-component-update --disable-sync --host-resolver-rules='MAP * ~NOTFOUND' ${sandbox:+"$sandbox"} \
  --user-data-dir="$work/profile" --hide-scrollbars --window-size=1400,900 \
  --screenshot="$project/docs/report.png" "file://$work/report.html"

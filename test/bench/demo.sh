#!/usr/bin/env bash
# usage: demo.sh COMMIT..., from the top of the checkout, on a machine that can run the lab.
# Times each commit from git clone to a ready make demo, with every cache empty. The distribution's packages stay installed.
set -euo pipefail
sudo=()
[ "$(id -u)" = 0 ] || sudo=(sudo)
checkout=$PWD
# Not in /tmp, which is often held in memory.
work=$(mktemp -d -p /var/tmp eyewall-bench-demo.XXXXXX)
export GOCACHE=$work/run/go-build GOMODCACHE=$work/run/go-modules EYEWALL_CACHE=$work/run/tools \
  CONDA_PKGS_DIRS=$work/run/conda EYEWALL_LAB_DIR=$work/run/lab
unset MAKEFLAGS MAKELEVEL DWARF

remove() {
  [ ! -x "$work/run/source/bin/lab" ] || "${sudo[@]}" env "EYEWALL_LAB_DIR=$EYEWALL_LAB_DIR" "$work/run/source/bin/lab" down
  "${sudo[@]}" rm -rf "$work/run"
}
trap 'remove; rm -rf "$work"' EXIT

# stamp puts the seconds since it began before each line, which shows where the time went.
stamp() {
  local start=$SECONDS line
  while IFS= read -r line; do
    [[ $line = 'go: downloading '* ]] || printf '%4d  %s\n' $((SECONDS - start)) "$line"
  done
}

first() {
  git clone --quiet --no-checkout "file://$checkout" "$work/run/source"
  git -C "$work/run/source" checkout --quiet --detach "$1"
  make -C "$work/run/source" demo
}

for name in "$@"; do
  commit=$(git rev-parse --short --verify "$name^{commit}")
  TIMEFORMAT="$commit on a new machine: %0R s, with %0U s of user and %0S s of system time"
  { time first "$commit" 2>&1 | stamp; } 2>>"$work/times"
  TIMEFORMAT="$commit again: %0R s"
  { time make -C "$work/run/source" demo 2>&1 | stamp; } 2>>"$work/times"
  remove
done
cat "$work/times"

#!/usr/bin/env bash
# usage: dist.sh VERSION DIR, from the top of the checkout and with nfpm on PATH.
set -euo pipefail
umask 022
version=$1
rm -rf "$2" && mkdir -p "$2"
out=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R deploy/package "$work"

# A package's version begins with a digit and has no dash. "~" sorts a pre-release before its release.
PACKAGE_VERSION=$(sed -E 's/^v//; s/-([0-9]+)-g/+\1.g/; s/-dirty$/.dirty/; s/-/~/g' <<<"$version")
[[ $PACKAGE_VERSION =~ ^[0-9]+\.[0-9]+ ]] || PACKAGE_VERSION=0.0.0~$PACKAGE_VERSION
export PACKAGE_VERSION CGO_ENABLED=0

build() {
  go build -ldflags "-s -w -X github.com/eyewall-k8s/eyewall/pkg/version.release=$version" -trimpath -o "$@"
}

build "$work/native/" ./cmd/...
ln -s ctl "$work/native/eyewallctl"
mkdir -p "$work"/completions/{bash,fish,zsh}
for program in controlplane-d nodelet ctl eyewallctl; do
  "$work/native/$program" completion bash >"$work/completions/bash/$program"
  "$work/native/$program" completion fish >"$work/completions/fish/$program.fish"
  "$work/native/$program" completion zsh >"$work/completions/zsh/_$program"
done

for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}; do
  echo "building $platform"
  os=${platform%/*} arch=${platform#*/}
  name=eyewall_${version}_${os}_$arch
  mkdir "$work/$name"
  cp LICENSE "$work/$name"
  if [ "$os" = linux ]; then
    GOOS=$os GOARCH=$arch build "$work/$name/" ./cmd/...
    cp -R deploy/systemd "$work/completions" "$work/$name"
    cp -R deploy/systemd/cri-containerd-.scope.d "$work/$name/systemd/crio-.scope.d"
    for packager in deb rpm; do
      (cd "$work/$name" && ARCH=$arch nfpm package --config ../package/nfpm.yaml --packager $packager --target "$out")
    done
  else
    GOOS=$os GOARCH=$arch build "$work/$name/" ./cmd/ctl
  fi
  tar -C "$work" --owner=0 --group=0 --numeric-owner --sort=name -czf "$out/$name.tar.gz" "$name"
done

cd "$out"
sha256sum -- * >"$work/SHA256SUMS"
mv "$work/SHA256SUMS" .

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
# Terraform takes only MAJOR.MINOR.PATCH, reads 0.0.0 as no version, and passes over a pre-release unless it is asked for by name.
# So what git adds to a tag goes after a "+".
provider_version=$(sed -E 's/^v//; s/-([0-9]+-g[0-9a-f]+(-dirty)?|dirty)$/+\1/' <<<"$version")
[[ $provider_version =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$ && $provider_version != 0.0.0* ]] ||
  provider_version=0.0.1+${version//[^0-9A-Za-z]/-}
# Every file gets the commit's time, so that a commit always gives the same bytes. A copy without git has none: 2000-01-01 stands in.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || echo 946684800)}
export PACKAGE_VERSION SOURCE_DATE_EPOCH CGO_ENABLED=0 LC_ALL=C TZ=UTC

build() {
  go build -ldflags "-s -w -X github.com/eyewall-k8s/eyewall/pkg/version.release=$version" -trimpath -buildvcs=false -o "$@"
}

# settle takes away what the checkout's umask and the clock have left on files.
settle() {
  chmod -R u=rwX,go=rX "$@"
  find "$@" -exec touch -h -d "@$SOURCE_DATE_EPOCH" {} +
}

go build -o "$work/" ./test/cmd/sbom ./test/cmd/zip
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
  programs=./cmd/ctl
  [ "$os" != linux ] || programs=./cmd/...
  GOOS=$os GOARCH=$arch build "$work/$name/" "$programs"
  "$work/sbom" "$version" "$work/$name"/* >"$out/$name.cdx.json"
  cp LICENSE "$work/$name"
  if [ "$os" = linux ]; then
    cp -R deploy/systemd "$work/completions" "$work/$name"
    cp -R deploy/systemd/cri-containerd-.scope.d "$work/$name/systemd/crio-.scope.d"
  fi
  settle "$work/$name" "$work/package"
  if [ "$os" = linux ]; then
    for packager in deb rpm; do
      (cd "$work/$name" && ARCH=$arch nfpm package --config ../package/nfpm.yaml --packager $packager --target "$out")
    done
  fi
  tar -C "$work" --owner=0 --group=0 --numeric-owner --sort=name --format=gnu -cf - "$name" | gzip -n >"$out/$name.tar.gz"

  name=terraform-provider-eyewall_${provider_version}_${os}_$arch
  mkdir "$work/$name"
  program=$work/$name/terraform-provider-eyewall_v$provider_version$(GOOS=$os go env GOEXE)
  GOOS=$os GOARCH=$arch build "$program" ./cmd/terraform-provider-eyewall
  "$work/sbom" "$version" "$program" >"$out/$name.cdx.json"
  cp LICENSE "$work/$name"
  settle "$work/$name"
  "$work/zip" "$work/$name"/* >"$work/$name.zip"
  # OpenTofu and Terraform each look under the name of their own registry.
  for registry in registry.opentofu.org registry.terraform.io; do
    mkdir -p "$out/terraform/$registry/eyewall-k8s/eyewall"
    cp "$work/$name.zip" "$out/terraform/$registry/eyewall-k8s/eyewall"
  done
done

cd "$out"
find . -type f -printf '%P\0' | sort -z | xargs -0 sha256sum -- >"$work/SHA256SUMS"
mv "$work/SHA256SUMS" .

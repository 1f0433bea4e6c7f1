package tools

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
)

// The versions of programs that have no module under modules/.
const (
	apidiffVersion         = "0.0.0-20261211212107-2c960c75c82f"
	bufVersion             = "1.66.0"
	golangciLintVersion    = "2.12.2"
	grpcurlVersion         = "1.9.3"
	nfpmVersion            = "2.48.0"
	protocGenGoVersion     = "1.36.12"
	protocGenGoGRPCVersion = "1.6.0"
	rcloneVersion          = "1.73.3"
)

// Etcd returns the path of the etcd server.
func Etcd(ctx context.Context) (string, error) { return etcdModule().program(ctx) }

func etcdModule() module {
	return module{
		name:     "etcd",
		upstream: "go.etcd.io/etcd/server/v3",
		programs: map[string]string{"etcd": "go.etcd.io/etcd/server/v3"},
	}
}

// Etcd35 returns the path of the etcd 3.5 that kubeadm 1.33 pins. Only long runs use it.
func Etcd35(ctx context.Context) (string, error) {
	dir, err := module{
		name:     "etcd35",
		upstream: "go.etcd.io/etcd/server/v3",
		programs: map[string]string{"etcd": "go.etcd.io/etcd/server/v3"},
	}.dir(ctx)
	return filepath.Join(dir, "etcd"), err
}

// CoreDNS returns the path of a CoreDNS that has only the plugins Eyewall uses.
func CoreDNS(ctx context.Context) (string, error) { return coreDNSModule().program(ctx) }

func coreDNSModule() module {
	return module{
		name:     "coredns",
		upstream: "github.com/coredns/coredns",
		programs: map[string]string{"coredns": "."},
	}
}

func containerdPrograms() []string { return []string{"containerd", "containerd-shim-runc-v2", "ctr"} }

// Containerd returns a directory that holds containerd, its runc shim and ctr.
func Containerd(ctx context.Context) (binDir string, err error) { return containerdModule().dir(ctx) }

func containerdModule() module {
	const upstream = "github.com/containerd/containerd/v2"
	return module{
		name:     "containerd",
		upstream: upstream,
		programs: commands(upstream, containerdPrograms()...),
		tags:     "no_btrfs,no_devmapper,no_zfs",
	}
}

// Probe returns the path of a static build of test/cmd/probe.
func Probe(ctx context.Context) (string, error) {
	root, err := Checkout()
	if err != nil {
		return "", err
	}
	source := filepath.Join(root, "test", "cmd", "probe")
	requirements, err := os.ReadFile(filepath.Join(root, "test", "go.mod"))
	if err != nil {
		return "", err
	}
	sum, err := digest(source, string(requirements))
	if err != nil {
		return "", err
	}
	return cachedProgram(ctx, "probe-"+sum, "probe", func(dir string) error {
		return goCommand(ctx, source, nil, "build", "-buildvcs=false", "-ldflags="+strip, "-o", filepath.Join(dir, "probe"), ".")
	})
}

// Apidiff returns the path of the program that compares two versions of a Go API.
func Apidiff(ctx context.Context) (string, error) {
	return installed(ctx, "golang.org/x/exp/cmd/apidiff", apidiffVersion)
}

// Buf returns the path of buf.
func Buf(ctx context.Context) (string, error) {
	return packaged(ctx, "github.com/bufbuild/buf/cmd/buf", bufVersion)
}

// GolangciLint returns the path of golangci-lint.
func GolangciLint(ctx context.Context) (string, error) {
	return packaged(ctx, "github.com/golangci/golangci-lint/v2/cmd/golangci-lint", golangciLintVersion)
}

// Grpcurl returns the path of grpcurl.
func Grpcurl(ctx context.Context) (string, error) {
	return packaged(ctx, "github.com/fullstorydev/grpcurl/cmd/grpcurl", grpcurlVersion)
}

// Nfpm returns the path of the program that makes .deb and .rpm files.
func Nfpm(ctx context.Context) (string, error) {
	return installed(ctx, "github.com/goreleaser/nfpm/v2/cmd/nfpm", nfpmVersion)
}

// ProtocGenGo returns the path of the protobuf code generator.
func ProtocGenGo(ctx context.Context) (string, error) {
	return installed(ctx, "google.golang.org/protobuf/cmd/protoc-gen-go", protocGenGoVersion)
}

// ProtocGenGoGRPC returns the path of the gRPC code generator.
func ProtocGenGoGRPC(ctx context.Context) (string, error) {
	return installed(ctx, "google.golang.org/grpc/cmd/protoc-gen-go-grpc", protocGenGoGRPCVersion)
}

// Rclone returns the path of rclone, which has an S3 server.
func Rclone(ctx context.Context) (string, error) {
	return packaged(ctx, "github.com/rclone/rclone", rcloneVersion)
}

// packaged prefers conda-forge's build of a Go program, which takes seconds instead of minutes.
func packaged(ctx context.Context, pkg, version string) (string, error) {
	name := path.Base(pkg)
	return cachedProgram(ctx, name+"-v"+version, name, func(dir string) error {
		err := fromConda(ctx, dir, version, []string{name}, []string{name})
		if errors.Is(err, errUnavailable) {
			return goInstall(ctx, dir, pkg, version)
		}
		return err
	})
}

func installed(ctx context.Context, pkg, version string) (string, error) {
	name := path.Base(pkg)
	return cachedProgram(ctx, name+"-v"+version, name, func(dir string) error {
		return goInstall(ctx, dir, pkg, version)
	})
}

// Command tools gets pinned tools if they are missing, several at once, and prints where each is, one a line.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/eyewall-k8s/eyewall/test/tools"
)

// atOnce lets one tool's downloads and linking overlap another's compiling. Each go command fills every core, so more only take memory.
const atOnce = 3

func main() {
	asPath := flag.Bool("path", false, "print the tools' directories on one line, for use in PATH")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, flag.Args(), *asPath)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "tools:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string, asPath bool) error {
	known := map[string]func(context.Context) (string, error){
		"apidiff":     tools.Apidiff,
		"buf":         tools.Buf,
		"cache":       func(context.Context) (string, error) { return tools.CacheDir() },
		"chromium":    tools.Chromium,
		"conformance": conformance,
		"containerd":  tools.Containerd,
		"coredns":     tools.CoreDNS,
		"demo-containerd": func(ctx context.Context) (string, error) {
			return tools.QuickContainerd(ctx, tools.KubernetesVersion())
		},
		"demo-downloads": func(ctx context.Context) (string, error) {
			return "", tools.DownloadForDemo(ctx, tools.KubernetesVersion())
		},
		"etcd":               tools.Etcd,
		"etcd35":             tools.Etcd35,
		"golangci-lint":      tools.GolangciLint,
		"kubeadm":            func(ctx context.Context) (string, error) { return tools.Kubeadm(ctx, tools.KubernetesVersion()) },
		"kubernetes":         func(ctx context.Context) (string, error) { return tools.Kubernetes(ctx, tools.KubernetesVersion()) },
		"grpcurl":            tools.Grpcurl,
		"nfpm":               tools.Nfpm,
		"opentofu":           tools.OpenTofu,
		"probe":              tools.Probe,
		"protoc-gen-go":      tools.ProtocGenGo,
		"protoc-gen-go-grpc": tools.ProtocGenGoGRPC,
		"rclone":             tools.Rclone,
		"released":           tools.Released,
		"released-api":       tools.ReleasedAPI,
		"released-sdk-user":  releasedSDKUser,
		"released-version":   always(tools.ReleasedVersion()),
	}
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return known[name] == nil }) {
		return fmt.Errorf("usage: tools [-path] NAME..., with names from: %s", strings.Join(slices.Sorted(maps.Keys(known)), ", "))
	}
	paths := make([]string, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, name := range names {
		group.Go(func() error {
			path, err := known[name](ctx)
			if info, err := os.Stat(path); asPath && err == nil && !info.IsDir() {
				path = filepath.Dir(path)
			}
			paths[i] = path
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	separator := "\n"
	if asPath {
		separator = string(os.PathListSeparator)
	}
	fmt.Println(strings.Join(paths, separator))
	return nil
}

func always(answer string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return answer, nil }
}

// releasedSDKUser waits for the release's programs, or both would compile the same packages at once.
func releasedSDKUser(ctx context.Context) (string, error) {
	if _, err := tools.Released(ctx); err != nil {
		return "", err
	}
	return tools.ReleasedSDKUser(ctx)
}

// conformance gets what only `make conformance` needs, and names the suite.
func conformance(ctx context.Context) (string, error) {
	version, err := tools.ConformanceVersion()
	if err != nil {
		return "", err
	}
	suite, err := tools.Conformance(ctx)
	if err != nil {
		return "", err
	}
	if _, err := tools.ConformancePackages(ctx); err != nil {
		return "", err
	}
	_, err = tools.Kubernetes(ctx, version)
	return suite, err
}

package takeover

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// Options say which cluster to read.
type Options struct {
	// Tool is a name of package adoption.
	Tool string
	// TerraformState is the path of a state file, for a tool that keeps keys there.
	TerraformState string
	// Root is the directory that stands for this host's /.
	Root string
	// Name is that of this host's Node. If it is empty, the Node is found by its address.
	Name string
}

// readFile reads a file by its path on this host.
func (o Options) readFile(path string) ([]byte, error) { return os.ReadFile(o.onHost(path)) }

func (o Options) onHost(path string) string { return filepath.Join("/", o.Root, path) }

// tool is all that sets one maker of clusters apart from another.
type tool struct {
	// kubeconfigs are where a controller may have an administrator's credentials. The first that works is used.
	kubeconfigs []string
	// readHost adds what only this tool knows of the host, such as keys, or a program that is no pod. It runs
	// once Facts.Programs has the static pods, and before the files that they name are read.
	readHost func(o Options, f *Facts)
	// readCluster, unless it is nil, adds what the tool keeps in Kubernetes. get decodes the JSON at a path of the API.
	readCluster func(ctx context.Context, get func(ctx context.Context, path string, into any) error, f *Facts)
	// etcdIsUnit is true if etcd has no mirror pods, by which other controllers' settings could be compared.
	etcdIsUnit bool
	// findKey is the way out for a CA whose key was not found. Its argument is the path of the certificate.
	findKey func(certificate string) string
	// upgrade is how the tool's users move to another version, as in "upgrade it with ...".
	upgrade string
}

func (f *Facts) obstaclef(format string, args ...any) {
	f.Obstacles = append(f.Obstacles, fmt.Sprintf(format, args...))
}

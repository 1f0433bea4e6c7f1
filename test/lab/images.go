package lab

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/eyewall-k8s/eyewall/test/tools"
)

// ProbeImage is on every host. Its entry point is test/cmd/probe, which is also on its PATH.
const ProbeImage = "lab.test/probe:v1"

// defaultSandbox is the pause image of a lab whose caller names none.
const defaultSandbox = "lab.test/pause:v1"

// An image is the recipe for one image, laid out like upstream's so that pods need no changes.
type image struct {
	reference  string
	files      map[string]string // path in the image to path on the machine; libraries are added
	links      map[string]string // symbolic link to target
	entrypoint []string
	user       string
	// lowPorts gives the entry point the file capability to bind ports below 1024.
	lowPorts bool
}

// planImages returns the recipes for references, the probe and a pause image, and names the last.
func planImages(ctx context.Context, references []string, kubernetes string, system system) (images []image, sandbox string, err error) {
	references = append(slices.Clone(references), ProbeImage)
	sandbox = defaultSandbox
	if i := slices.IndexFunc(references, func(reference string) bool { return imageName(reference) == "pause" }); i >= 0 {
		sandbox = references[i]
	}
	references = append(references, sandbox)
	slices.Sort(references)
	for _, reference := range slices.Compact(references) {
		image, err := recipe(ctx, reference, kubernetes, system)
		if err != nil {
			return nil, "", fmt.Errorf("plan image %s: %w", reference, err)
		}
		images = append(images, image)
	}
	return images, sandbox, nil
}

// imageName returns the last element of a reference's path.
func imageName(reference string) string {
	base, _, _ := strings.Cut(path.Base(reference), ":")
	return base
}

func recipe(ctx context.Context, reference, kubernetes string, system system) (image, error) {
	if _, err := name.NewTag(reference); err != nil {
		return image{}, fmt.Errorf("%w; the lab builds its own images, so name them by tag and not by digest", err)
	}
	i := image{reference: reference, files: map[string]string{}, links: map[string]string{}}
	var err error
	switch program := imageName(reference); program {
	case "probe":
		i.files["/usr/local/bin/probe"], err = tools.Probe(ctx)
		i.entrypoint = []string{"/usr/local/bin/probe"}
	case "pause":
		i.files["/pause"], err = tools.Probe(ctx)
		i.entrypoint, i.user = []string{"/pause", "sleep"}, "65535:65535"
	case "etcd":
		etcd := tools.Etcd
		if strings.Contains(reference, ":3.5.") {
			etcd = tools.Etcd35
		}
		i.files["/usr/local/bin/etcd"], err = etcd(ctx)
	case "coredns":
		i.files["/coredns"], err = tools.CoreDNS(ctx)
		i.entrypoint, i.user, i.lowPorts = []string{"/coredns"}, "65532:65532", true
	case "kube-proxy":
		err = i.addFirewallTools(system)
		fallthrough
	case "kube-apiserver", "kube-controller-manager", "kube-scheduler":
		// An upgrade needs the images of two versions in one lab.
		if version := reference[strings.LastIndex(reference, ":")+1:]; err == nil && strings.HasPrefix(version, "v1.") {
			kubernetes, err = tools.Kubernetes(ctx, version)
		}
		i.files["/usr/local/bin/"+program] = filepath.Join(kubernetes, program)
	default:
		err = fmt.Errorf("the lab has no recipe for %q and cannot pull; turn off the component that uses it", program)
	}
	return i, err
}

// addFirewallTools adds what kube-proxy runs in its nftables and iptables modes.
func (i image) addFirewallTools(system system) error {
	i.files["/usr/sbin/nft"] = system.nft
	// Without this nft lists "tcp" as 6, and a kube-proxy that restarts deletes every Service as a stranger's.
	i.files["/etc/protocols"] = "/etc/protocols"
	i.files["/usr/sbin/xtables-nft-multi"] = system.xtables
	for _, family := range []string{"iptables", "ip6tables"} {
		for _, suffix := range []string{"", "-save", "-restore"} {
			i.links["/usr/sbin/"+family+suffix] = "xtables-nft-multi"
		}
	}
	extensions, err := os.ReadDir(system.extensions)
	for _, extension := range extensions {
		path := filepath.Join(system.extensions, extension.Name())
		i.files[path] = path
	}
	return err
}

package conformance

import (
	"context"
	"fmt"
	"os/exec"
	"path"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

// upstreamRegistry holds every image that a conformance spec must be able to run.
const upstreamRegistry = "registry.k8s.io"

// A standIn is the recipe for an image that does what the specs ask of upstream's.
type standIn struct {
	trees           []*tree
	entrypoint, cmd []string
}

// standIns returns the recipes by repository. suite and packages are the directories of tools.Conformance and tools.ConformancePackages.
func standIns(ctx context.Context, suite, packages string) (map[string]standIn, error) {
	const (
		passwd = "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"
		group  = "root:x:0:\nnogroup:x:65534:\n"
	)
	files := func() *tree { return newTree(packages) }
	base := files().program("/bin/busybox").link("/usr/bin/env", "/bin/busybox").
		dir("/tmp", 0o1777).dir("/root", 0o700).dir("/var/log", 0o755).dir("/var/run", 0o755).
		text("/etc/passwd", passwd).text("/etc/group", group).text("/etc/nsswitch.conf", "hosts: files dns\n")
	applets, err := listApplets(ctx, packages)
	if err != nil {
		return nil, err
	}
	for _, applet := range applets {
		if applet != "busybox" {
			base.link("/bin/"+applet, "busybox")
		}
	}
	// Debian's busybox drops variables with names like data-1, which specs that run "sh" look for. One that runs "/bin/sh" compares
	// busybox's wording of an error.
	bash := files().program("/bin/bash").link("/usr/local/bin/sh", "/bin/bash")

	network := files().program("/bin/bash").link("/usr/bin/nc", "nc.openbsd")
	for _, program := range []string{"curl", "dig", "getent", "nc.openbsd", "nslookup", "ss"} {
		network.program("/usr/bin/" + program)
	}
	agnhost := files().file("/agnhost", suite+"/agnhost", 0o755).link("/agnhost-2", "agnhost").dir("/uploads", 0o755).
		file("/localhost.crt", suite+"/images/agnhost/porter/localhost.crt", 0o644).
		file("/localhost.key", suite+"/images/agnhost/porter/localhost.key", 0o644).
		text("/etc/passwd", passwd+"user-defined-in-image:x:1000:1000::/:/bin/sh\n").
		text("/etc/group", group+"user-defined-in-image:x:1000:\ngroup-defined-in-image:x:50000:user-defined-in-image\n")
	pet := func(name string) standIn {
		pages := files().file("/data.json", suite+"/images/"+name+"/html/data.json", 0o644).
			file("/"+name+".jpg", suite+"/images/"+name+"/html/"+name+".jpg", 0o644).
			// The image volume spec shows that a lower layer is mounted too by finding these words.
			text("/etc/os-release", "NAME=\"A stand-in for Alpine Linux\"\n")
		return standIn{[]*tree{base, network, agnhost, pages}, []string{"/agnhost"}, []string{"test-webserver"}}
	}
	webServer := func(root, page string) standIn {
		const config = "daemon off; user nobody nogroup; pid /tmp/nginx.pid; events {}\n" +
			"http { access_log /dev/stdout; server { listen 80; root %s; } }\n"
		server := files().program("/usr/sbin/nginx").dir("/var/lib/nginx", 0o755).
			text("/etc/nginx/nginx.conf", fmt.Sprintf(config, root)).text(root+"/index.html", page)
		return standIn{trees: []*tree{base, server}, cmd: []string{"nginx", "-e", "stderr"}}
	}
	resolver := standIn{trees: []*tree{base, network}, cmd: []string{"bash"}}
	return map[string]standIn{
		"agnhost":           {[]*tree{base, network, agnhost}, []string{"/agnhost"}, []string{"pause"}},
		"busybox":           {trees: []*tree{base, bash}, cmd: []string{"sh"}},
		"glibc-dns-testing": resolver,
		"kitten":            pet("kitten"),
		"nautilus":          pet("nautilus"),
		"nginx":             webServer("/usr/share/nginx/html", "Welcome to nginx!\n"),
		"nonewprivs":        {trees: []*tree{base, files().file("/usr/local/bin/nnp", suite+"/nonewprivs", 0o6755)}, cmd: []string{"nnp"}},
		"sample-apiserver": {
			trees: []*tree{base, files().file("/sample-apiserver", suite+"/sample-apiserver", 0o755)}, entrypoint: []string{"/sample-apiserver"},
		},
	}, nil
}

func listApplets(ctx context.Context, packages string) ([]string, error) {
	busybox, err := find(packages, programDirs, "busybox")
	if err != nil {
		return nil, err
	}
	output, err := exec.CommandContext(ctx, busybox, "--list").Output()
	if err != nil {
		return nil, fmt.Errorf("%s --list: %w", busybox, err)
	}
	return strings.Fields(string(output)), nil
}

// images sorts the references that `e2e.test --list-images` prints. It builds those that have a stand-in, and returns apart those that
// the lab has a recipe for. The rest are for specs outside the conformance suite.
func images(references []string, recipes map[string]standIn) (built map[name.Tag]v1.Image, fromLab []string, err error) {
	built = map[name.Tag]v1.Image{}
	layers := map[*tree]v1.Layer{}
	for _, reference := range references {
		tag, err := name.NewTag(reference)
		if err != nil || tag.RegistryStr() != upstreamRegistry {
			continue
		}
		repository := path.Base(tag.RepositoryStr())
		if repository == "pause" || repository == "etcd" {
			fromLab = append(fromLab, reference)
		} else if recipe, ok := recipes[repository]; ok {
			if built[tag], err = recipe.build(tag, layers); err != nil {
				return nil, nil, fmt.Errorf("build a stand-in for %s: %w", reference, err)
			}
		}
	}
	return built, fromLab, nil
}

// build takes layers from made, and adds those that it had to make.
func (s standIn) build(tag name.Tag, made map[*tree]v1.Layer) (v1.Image, error) {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Env: []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, Entrypoint: s.entrypoint, Cmd: s.cmd,
			// Two tags must be two images, or a pod that changes from one to the other may report either name.
			Labels: map[string]string{"stand-in-for": tag.Name()},
		},
	})
	if err != nil {
		return nil, err
	}
	var layers []v1.Layer
	for _, t := range s.trees {
		if made[t] == nil {
			if made[t], err = t.layer(); err != nil {
				return nil, err
			}
		}
		layers = append(layers, made[t])
	}
	return mutate.AppendLayers(image, layers...)
}

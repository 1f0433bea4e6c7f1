package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// system says where the distribution's packages put what the lab needs. Missing things are empty.
type system struct {
	runc       string
	nft        string
	xtables    string // the nftables-backed iptables
	extensions string // the directory of its matches and targets
	cniDir     string
}

func cniPlugins() []string { return []string{"bridge", "host-local", "loopback", "portmap", "ptp"} }

func findSystem() system {
	extensions, _ := filepath.Glob("/usr/lib/*/xtables") // the pattern is well formed
	return system{
		runc:       findProgram("runc"),
		nft:        findProgram("nft"),
		xtables:    findProgram("xtables-nft-multi"),
		extensions: findDir(append([]string{"/usr/lib64/xtables", "/usr/lib/xtables"}, extensions...), "libxt_standard.so"),
		cniDir:     findDir([]string{"/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"}, cniPlugins()...),
	}
}

// findProgram ignores PATH, since hosts see no other directories than those of systemPath.
func findProgram(name string) string {
	if dir := findDir(filepath.SplitList(systemPath), name); dir != "" {
		return filepath.Join(dir, name)
	}
	return ""
}

// findDir returns the first of dirs that holds all of names.
func findDir(dirs []string, names ...string) string {
	for _, dir := range dirs {
		lacks := func(name string) bool {
			_, err := os.Stat(filepath.Join(dir, name))
			return err != nil
		}
		if !slices.ContainsFunc(names, lacks) {
			return dir
		}
	}
	return ""
}

// missing returns the packages to install, under the names that a package manager has for them.
func (s system) missing(manager packageManager) []string {
	var packages []string
	if s.runc == "" {
		packages = append(packages, "runc")
	}
	if s.nft == "" {
		packages = append(packages, "nftables")
	}
	if s.xtables == "" || s.extensions == "" {
		packages = append(packages, manager.iptables)
	}
	if s.cniDir == "" {
		packages = append(packages, manager.cniPlugins)
	}
	// The tests of preflight and of a reset run these.
	for _, need := range []struct{ program, from string }{{"ipset", "ipset"}, {"modprobe", "kmod"}, {"tc", manager.tc}} {
		if findProgram(need.program) == "" {
			packages = append(packages, need.from)
		}
	}
	return packages
}

type packageManager struct {
	program                  string
	refresh, install         []string
	iptables, cniPlugins, tc string
}

// findPackageManager returns one with no program if the machine's is not known.
func findPackageManager() packageManager {
	for _, manager := range []packageManager{
		{"apt-get", []string{"update", "-qq"}, []string{"install", "-y", "-qq", "--no-install-recommends"},
			"iptables", "containernetworking-plugins", "iproute2"},
		{"dnf", nil, []string{"install", "-y", "-q"}, "iptables-nft", "containernetworking-plugins", "iproute-tc"},
		{"zypper", nil, []string{"--non-interactive", "install"}, "iptables", "cni-plugins", "iproute2"},
		{"pacman", nil, []string{"-S", "--noconfirm", "--needed"}, "iptables", "cni-plugins", "iproute2"},
	} {
		if manager.program = findProgram(manager.program); manager.program != "" {
			return manager
		}
	}
	return packageManager{iptables: "iptables", cniPlugins: "cni-plugins", tc: "iproute2"}
}

// Prepare installs the packages that a lab needs, for tests that use those without making one.
func Prepare(ctx context.Context) error {
	_, err := ensureSystem(ctx)
	return err
}

// ensureSystem installs the distribution's packages that the lab needs and the machine lacks, and those in more.
func ensureSystem(ctx context.Context, more ...string) (system, error) {
	unlock, err := lockDir(ctx, "packages")
	if err != nil {
		return system{}, err
	}
	defer unlock()
	manager := findPackageManager()
	if packages := append(findSystem().missing(manager), more...); len(packages) > 0 && manager.program != "" {
		progress("installing %s with %s", strings.Join(packages, ", "), manager.program)
		for _, args := range [][]string{manager.refresh, slices.Concat(manager.install, packages)} {
			if args == nil {
				continue
			}
			// Not tied to ctx: a package manager that is killed halfway leaves its database broken.
			cmd := exec.Command(manager.program, args...)
			cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive", "PATH="+systemPath)
			if output, err := cmd.CombinedOutput(); err != nil {
				return system{}, fmt.Errorf("%s: %w; install %s yourself and try again\n%s", cmd, err, strings.Join(packages, ", "), output)
			}
		}
	}
	found := findSystem()
	if packages := found.missing(manager); len(packages) > 0 {
		return system{}, fmt.Errorf("the lab needs %s; install your distribution's packages and try again", strings.Join(packages, ", "))
	}
	return found, nil
}

func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "lab: "+format+"\n", args...)
}

package preflight

import (
	"bufio"
	"compress/gzip"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// support is ordered from worst to best.
type support int

const (
	missing support = iota
	unknown
	loadable
	present
)

// feature is a part of the kernel that may be a module.
type feature struct {
	module string
	option string
	// procFile, if set, exists exactly when the feature is loaded or built in.
	procFile string
	// symbol, if set, is a function that the feature exports.
	symbol string
}

// kernel holds what can be learnt of the running kernel without asking it for a feature, which
// would load the module.
type kernel struct {
	root, release string
	// config is empty if the kernel's build options are nowhere to be found.
	config string
	// builtIn and modules are nil if the kernel has no such list.
	builtIn, modules []string
}

func readKernel(root string) kernel {
	k := kernel{root: root, release: strings.TrimSpace(readText(filepath.Join(root, "proc/sys/kernel/osrelease")))}
	dir := filepath.Join(root, "lib/modules", k.release)
	if !exists(dir) {
		dir = filepath.Join(root, "usr/lib/modules", k.release)
	}
	k.builtIn, k.modules = moduleNames(dir+"/modules.builtin"), moduleNames(dir+"/modules.dep")
	if k.config = readGzip(filepath.Join(root, "proc/config.gz")); k.config == "" {
		k.config = readText(filepath.Join(root, "boot/config-"+k.release)) + readText(dir+"/config")
	}
	return k
}

// moduleNames reads lines such as "kernel/net/bridge/bridge.ko.zst: kernel/net/802/stp.ko.zst".
func moduleNames(file string) []string {
	var names []string
	for line := range strings.Lines(readText(file)) {
		if file, _, found := strings.Cut(line, ".ko"); found {
			names = append(names, strings.ReplaceAll(path.Base(file), "-", "_"))
		}
	}
	return names
}

func readGzip(file string) string {
	r, err := gzip.NewReader(strings.NewReader(readText(file)))
	if err != nil {
		return ""
	}
	data, err := io.ReadAll(r)
	if err != nil {
		return ""
	}
	return string(data)
}

func (k kernel) supports(f feature) support {
	switch {
	// Much that is built in has no entry in /sys/module, so its absence there proves nothing.
	case exists(filepath.Join(k.root, "sys/module", f.module)),
		f.procFile != "" && exists(filepath.Join(k.root, f.procFile)),
		slices.Contains(k.builtIn, f.module),
		strings.Contains("\n"+k.config, "\nCONFIG_"+f.option+"=y"):
		return present
	case slices.Contains(k.modules, f.module):
		return loadable
	case k.config != "", k.builtIn != nil, f.procFile != "":
		return missing
	default:
		return k.hasSymbol(f.symbol)
	}
}

// hasSymbol is the last resort, for a kernel with neither modules nor a record of its options.
func (k kernel) hasSymbol(symbol string) support {
	f, err := os.Open(filepath.Join(k.root, "proc/kallsyms"))
	if err != nil {
		return unknown
	}
	defer f.Close()
	// Each line is "ADDRESS TYPE NAME". A compiler may rename or inline, so absence proves nothing.
	for lines := bufio.NewScanner(f); symbol != "" && lines.Scan(); {
		if strings.HasSuffix(lines.Text(), " "+symbol) {
			return present
		}
	}
	return unknown
}

// supportsAll returns the worst support among features, and the modules that have it.
func (k kernel) supportsAll(features ...feature) (worst support, modules []string) {
	worst = present
	for _, f := range features {
		switch s := k.supports(f); {
		case s < worst:
			worst, modules = s, []string{f.module}
		case s == worst:
			modules = append(modules, f.module)
		}
	}
	return worst, modules
}

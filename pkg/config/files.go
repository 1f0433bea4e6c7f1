package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// fileSources reads what the items of an addon's files name, each file once.
func (l *loader) fileSources(path string, items []string) (sources []source) {
	size, met := l.addonBytes, map[string]bool{}
	for i, item := range items {
		at := document.Item(path, i)
		names, err := l.filesOf(item)
		if err != nil {
			l.errorf(at, "%s %v", shown(item), err)
		}
		for _, name := range names {
			file := filepath.Clean(beside(l.file, name))
			if size > MaxAddonSize || met[file] {
				continue
			}
			met[file] = true
			if src, ok := l.readSource(at, name); ok {
				sources, size = append(sources, src), size+len(src.text)
			}
		}
	}
	return sources
}

// filesOf returns the files that a file's name, a folder or a pattern stands for, spelled from the same start.
func (l *loader) filesOf(item string) ([]string, error) {
	if !l.opts.onDisk {
		return []string{item}, nil
	}
	info, err := os.Stat(beside(l.file, item))
	f := &finder{clusterFile: l.file, text: l.opts.text}
	none := `is a folder with no .yaml, .yml or .json file; add one, or end it with "/**" to include its subfolders`
	switch {
	case item == "":
		return nil, errors.New(`names nothing; write "." for the folder of the cluster file`)
	case err == nil && info.IsDir():
		err = f.match(item, []string{"*"}, false)
	case err != nil && isPattern(item):
		none = "matches no manifest; correct it, relative to the cluster file"
		err = f.matchPattern(item)
	default:
		return []string{item}, nil
	}
	if err != nil {
		return nil, err
	}
	// Passing over it would prune what it used to bring.
	if len(f.found) == 0 {
		return nil, errors.New(none)
	}
	slices.SortFunc(f.found, func(a, b string) int { return strings.Compare(filepath.ToSlash(a), filepath.ToSlash(b)) })
	return f.found, nil
}

func isPattern(name string) bool { return strings.ContainsAny(name, "*?[") }

// finder lists files. filepath.Glob would take a folder that it cannot read for an empty one, and ** for *.
type finder struct {
	clusterFile string
	// text is as in Options.
	text string
	// anyExtension is for a pattern that ends in an extension of its own.
	anyExtension bool
	found        []string
}

func (f *finder) matchPattern(pattern string) error {
	start, steps := filepath.Clean(pattern), []string{}
	for ; isPattern(start); start = filepath.Dir(start) {
		if _, err := filepath.Match(filepath.Base(start), ""); err != nil {
			return errors.New(`is not a valid pattern; close each "[" with "]"`)
		}
		steps = slices.Insert(steps, 0, filepath.Base(start))
	}
	if steps[len(steps)-1] == "**" {
		steps = append(steps, "*")
	}
	extension := filepath.Ext(pattern)
	f.anyExtension = extension != "" && !isPattern(extension)
	return f.match(start, steps, !slices.Contains(steps, "**"))
}

// match finds what the steps of a pattern lead to from a folder. With enter, a folder that they end at gives its files.
func (f *finder) match(dir string, steps []string, enter bool) error {
	entries, err := os.ReadDir(beside(f.clusterFile, dir))
	if err != nil {
		return fmt.Errorf("needs the folder %s, which cannot be read: %w; correct it, relative to the cluster file", shown(dir), withoutPath(err))
	}
	if steps[0] == "**" {
		err = f.match(dir, steps[1:], enter)
	}
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		matches, _ := filepath.Match(steps[0], entry.Name()) // matchPattern has checked it.
		switch {
		case err != nil:
			return err
		case !matches, strings.HasPrefix(entry.Name(), ".") && !strings.HasPrefix(steps[0], "."):
		case steps[0] != "**":
			err = f.take(name, steps[1:], enter)
		case entry.IsDir(): // A link is not, so there are no loops.
			err = f.match(name, steps, enter)
		}
	}
	return err
}

// take goes on from a name that a step matched.
func (f *finder) take(name string, rest []string, enter bool) error {
	// A file that cannot be examined is taken, so that reading it says why.
	info, err := os.Stat(beside(f.clusterFile, name))
	isDir, base := err == nil && info.IsDir(), filepath.Base(name)
	switch {
	case isDir && len(rest) > 0:
		return f.match(name, rest, enter)
	case isDir && enter:
		return f.match(name, []string{"*"}, false)
	case len(rest) > 0 && errors.Is(err, fs.ErrPermission):
		return f.match(name, rest, enter)
	case len(rest) > 0, err == nil && (!info.Mode().IsRegular() || f.isClusterFile(name, info)):
	case slices.Contains([]string{"kustomization.yaml", "kustomization.yml", "Kustomization"}, base):
		return fmt.Errorf("takes in %s, so the files beside it may be patches; give that folder as kustomize, or name the files", shown(name))
	case base == "Chart.yaml":
		return fmt.Errorf("takes in %s, which belongs to a chart; give that folder as chart.path, or name the files", shown(name))
	case f.anyExtension || slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(base))):
		f.found = append(f.found, name)
	}
	return nil
}

func (f *finder) isClusterFile(name string, info fs.FileInfo) bool {
	if f.text != "" && info.Size() == int64(len(f.text)) {
		data, err := readBounded(beside(f.clusterFile, name))
		return err == nil && string(data) == f.text
	}
	own, err := os.Stat(f.clusterFile)
	return err == nil && os.SameFile(own, info)
}

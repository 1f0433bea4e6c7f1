package pkg_test

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The daemon's states are lean: the fields of their tables are nil, and what stands in for one builds a whole map.
func TestOurCodeNeedsNoMapOfALeanState(t *testing.T) {
	banned := strings.Fields("State Nodes RemovedNodes JoinTokens GetNodes GetRemovedNodes GetJoinTokens Filled")
	allowed := map[string][]string{
		"state/tables.go": banned, "state/index.go": {"State"}, "state/state.go": {"State", "Filled"},
		"store/fsm.go": {"Filled"}, "store/offline.go": {"Filled"},
		// These put a first state together.
		"desired/found.go": {"JoinTokens"}, "internal/testcluster/testcluster.go": {"Nodes"},
	}
	command := exec.CommandContext(t.Context(), "go", "list", "-deps", "-export", "-json=ImportPath,Dir,GoFiles,Deps,Export", "./...")
	command.Env, command.Stderr = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0"), t.Output()
	out, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	list(t, "linux", "./...") // It makes the result's cache follow our sources.
	var users []goPackage
	exports, files := map[string]string{}, token.NewFileSet()
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p struct {
			goPackage
			Deps   []string
			Export string
		}
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		if exports[p.ImportPath] = p.Export; p.ImportPath == root+"state" || slices.Contains(p.Deps, root+"state") {
			users = append(users, p.goPackage)
		}
	}
	open := func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) }
	config := types.Config{Importer: importer.ForCompiler(files, "gc", open)}

	seen := map[string]bool{}
	for _, p := range users {
		var parsed []*ast.File
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(files, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			parsed = append(parsed, file)
		}
		info := &types.Info{Selections: map[*ast.SelectorExpr]*types.Selection{}}
		if _, err := config.Check(p.ImportPath, files, parsed, info); err != nil {
			t.Fatal(err)
		}
		for selector, selection := range info.Selections {
			name, position := selector.Sel.Name, files.Position(selector.Pos())
			if strings.TrimPrefix(selection.Recv().String(), "*") != root+"state.State" || !slices.Contains(banned, name) {
				continue
			}
			file := strings.TrimPrefix(p.ImportPath, root) + "/" + filepath.Base(position.Filename)
			if seen[file] = true; !slices.Contains(allowed[file], name) {
				t.Errorf("%s uses %s of a state; use Node, NodeCount, SortedNodes or their like in state/tables.go", position, name)
			}
		}
	}
	for file := range allowed {
		if !seen[file] {
			t.Errorf("found no use in %s, which is allowed some", file)
		}
	}
}

// Package pkg_test holds the rules about which package may know which.
package pkg_test

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const root = "github.com/eyewall-k8s/eyewall/pkg/"

// The layers, lowest first. A package may import from its own layer and those below.
const (
	vocabulary = iota
	pureCore
	edges
	loops
	wiring
	// testSupport is on top, so only tests can import it.
	testSupport
)

// layers are by family.
func layers() map[string]int {
	byName := map[string]int{}
	for layer, names := range map[int]string{
		vocabulary: "bundle config identity kubeconfig layout pki refusal seal version watch " +
			"internal/adoption internal/corefile internal/grace internal/keys internal/nodename internal/pinning internal/release " +
			"internal/atrest internal/backupspec internal/fieldpath internal/scope internal/space internal/yamltext",
		pureCore: "desired health operation plan render state " +
			"internal/describe internal/progress internal/quota " +
			"internal/predecessor internal/upgradecheck " +
			"internal/delta internal/format internal/kind internal/quorum internal/registry internal/task internal/undo leader/internal/decide",
		edges: "assets backup client clusterfile disk enroll etcd host kube metrics rpc secrets store userdata " +
			"internal/contexts internal/userfile " +
			"internal/backupstore internal/etcdfile internal/inherit internal/patience internal/runtimeconf",
		loops:       "api leader peers uplink",
		wiring:      "cli controlplane nodelet",
		testSupport: "internal/testca internal/testcluster",
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = layer
		}
	}
	return byName
}

type goPackage struct {
	ImportPath, Dir  string
	GoFiles, Imports []string
	Error            *struct{ Err string }
}

// family returns a path beneath pkg if it has a layer of its own, and else its first element. It returns "" for any other path.
func family(path string) string {
	rest, ours := strings.CutPrefix(path, root)
	if !ours {
		return ""
	}
	if _, placed := layers()[rest]; placed {
		return rest
	}
	first, _, _ := strings.Cut(rest, "/")
	return first
}

func list(t *testing.T, goos string, args ...string) (packages []goPackage) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "go", append([]string{"list", "-e", "-json=ImportPath,Dir,GoFiles,Imports,Error"}, args...)...)
	command.Env, command.Stderr = append(os.Environ(), "GOOS="+goos, "CGO_ENABLED=0"), t.Output()
	out, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p goPackage
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		if p.Error != nil {
			t.Errorf("%s on %s: %s", p.ImportPath, goos, p.Error.Err)
		}
		if family(p.ImportPath) != "" {
			// go test caches a pass until something that this process read changes.
			_, _ = os.ReadDir(p.Dir)
			packages = append(packages, p)
		}
	}
	if len(packages) == 0 {
		t.Fatalf("go list %v found none of our packages", args)
	}
	return packages
}

func TestImportsPointDown(t *testing.T) {
	layers := layers()
	for _, p := range list(t, "linux", "./...") {
		layer, placed := layers[family(p.ImportPath)]
		if !placed {
			t.Errorf("%s has no layer", p.ImportPath)
			continue
		}
		for _, imported := range p.Imports {
			if layers[family(imported)] > layer {
				t.Errorf("%s imports %s, which is above it", p.ImportPath, imported)
			}
		}
	}
}

func TestRaftAndKubernetesClientsHaveOneImporterEach(t *testing.T) {
	for _, p := range list(t, "linux", "./...") {
		for _, imported := range p.Imports {
			// What edits a kubeconfig file, the types of its plugin's answer, and the list of Kubernetes' kinds, are no clients.
			client := strings.HasPrefix(imported, "k8s.io/client-go/") && !strings.HasPrefix(imported, "k8s.io/client-go/tools/clientcmd") &&
				imported != "k8s.io/client-go/kubernetes/scheme" && imported != "k8s.io/client-go/pkg/apis/clientauthentication/v1"
			raft := strings.HasPrefix(imported, "github.com/hashicorp/raft")
			if client && family(p.ImportPath) != "kube" || raft && family(p.ImportPath) != "store" {
				t.Errorf("%s imports %s", p.ImportPath, imported)
			}
		}
	}
}

func TestThePureCoreHasNoIOClockOrRandomness(t *testing.T) {
	banned := []string{"os", "os/exec", "net/http", "crypto/rand", "math/rand", "math/rand/v2"}
	clocks := []string{"time.Now", "time.Since", "time.Until", "timestamppb.Now", "metav1.Now"}
	for _, p := range list(t, "linux", "./...") {
		if layers()[family(p.ImportPath)] != pureCore {
			continue
		}
		for _, imported := range p.Imports {
			if slices.Contains(banned, imported) {
				t.Errorf("%s imports %s", p.ImportPath, imported)
			}
		}
		for _, name := range p.GoFiles {
			files := token.NewFileSet()
			file, err := parser.ParseFile(files, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			for node := range ast.Preorder(file) {
				if selector, ok := node.(*ast.SelectorExpr); ok {
					if from, ok := selector.X.(*ast.Ident); ok && slices.Contains(clocks, from.Name+"."+selector.Sel.Name) {
						t.Errorf("%s reads the clock", files.Position(node.Pos()))
					}
				}
			}
		}
	}
}

func TestCtlAndTheSDKNeedNothingOfLinux(t *testing.T) {
	for _, goos := range []string{"darwin", "windows"} {
		for _, p := range list(t, goos, "-deps", "../cmd/ctl", "./client") {
			if slices.Contains([]string{"disk", "host", "store"}, family(p.ImportPath)) {
				t.Errorf("on %s they depend on %s, which is for Linux", goos, p.ImportPath)
			}
			for _, imported := range p.Imports {
				if imported == "golang.org/x/sys/unix" && goos == "windows" {
					t.Errorf("on %s, %s imports %s", goos, p.ImportPath, imported)
				}
			}
		}
	}
}

func TestEachLargeLibraryIsInOneProgram(t *testing.T) {
	linked := func(packages ...string) string {
		command := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, packages...)...)
		command.Env, command.Stderr = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0"), t.Output()
		out, err := command.Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
	list(t, "linux", "./...") // It makes the result's cache follow our sources.
	ctl, others := linked("../cmd/ctl"), linked("../cmd/controlplane-d", "../cmd/nodelet", "./client", "./config", "./render")
	for _, library := range []string{"helm.sh/", "oras.land/", "github.com/Masterminds/sprig", "sigs.k8s.io/kustomize/", "hashicorp/hcl/"} {
		if !strings.Contains(ctl, library) || strings.Contains(others, library) {
			t.Errorf("%s must be in ctl, and in neither a daemon nor the SDK", library)
		}
	}
	if s3 := "github.com/minio/"; strings.Contains(ctl+linked("../cmd/nodelet", "./client"), s3) {
		t.Errorf("%s must be in controlplane-d alone", s3)
	}
	// It brings kubectl and a WebAssembly runtime, among some hundreds of packages.
	if heavy := "helm.sh/helm/v4/pkg/getter"; strings.Contains(ctl, heavy) {
		t.Errorf("ctl links %s", heavy)
	}
}

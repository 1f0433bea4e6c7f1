//go:build long

package dist

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	cdx "github.com/CycloneDX/cyclonedx-go"

	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

const archive = "eyewall_v1.2.3_linux_" + runtime.GOARCH

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// clone copies the latest commit of a checkout under a umask.
func clone(t *testing.T, checkout, umask string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "umask-"+umask)
	shell(t, `umask "$1"; git clone --quiet "$2" "$3"`, umask, checkout, dir)
	return dir
}

// build returns a checkout's dist, with the archive unpacked.
func build(t *testing.T, checkout, zone string) string {
	t.Helper()
	shell(t, `cd "$1"; TZ=$2 PLATFORMS=linux/$3 make dist VERSION=v1.2.3; tar -C dist -xzf "dist/$4.tar.gz"`,
		checkout, zone, runtime.GOARCH, archive)
	return filepath.Join(checkout, "dist")
}

func shell(t *testing.T, script string, args ...string) {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestDistIsReproducibleAndListsWhatItLinks(t *testing.T) {
	checkout, err := tools.Checkout()
	check(t, err)
	one := clone(t, checkout, "022")
	first := build(t, one, "UTC")
	// Its files are younger, and it has the same commit even if the checkout has moved on.
	second := build(t, clone(t, one, "077"), "Asia/Tokyo")
	sums := expect.File(t, filepath.Join(first, "SHA256SUMS"))
	if again := expect.File(t, filepath.Join(second, "SHA256SUMS")); again != sums {
		t.Errorf("one build has\n%sand the other\n%s", sums, again)
	}
	provider := "/terraform-provider-eyewall_1.2.3_linux_" + runtime.GOARCH + ".zip"
	for _, kind := range []string{".deb", ".rpm", ".tar.gz", ".cdx.json", provider} {
		if !strings.Contains(sums, kind+"\n") {
			t.Errorf("there is no %s in\n%s", kind, sums)
		}
	}

	var bom cdx.BOM
	text := expect.File(t, filepath.Join(first, archive+".cdx.json"))
	check(t, cdx.NewBOMDecoder(strings.NewReader(text), cdx.BOMFileFormatJSON).Decode(&bom))
	listed := map[string]cdx.Component{}
	for _, component := range *bom.Components {
		listed[component.Name] = component
	}
	for _, program := range []string{"controlplane-d", "nodelet", "ctl"} {
		path := filepath.Join(first, archive, program)
		sum := fmt.Sprintf("%x", sha256.Sum256([]byte(expect.File(t, path))))
		if hashes := listed[program].Hashes; hashes == nil || (*hashes)[0].Value != sum {
			t.Errorf("%s is listed with the hashes %v", program, hashes)
		}
		info, err := buildinfo.ReadFile(path)
		check(t, err)
		if len(info.Deps) == 0 || "go"+listed["stdlib"].Version != info.GoVersion {
			t.Errorf("%s has %d modules and %s, which is listed as %q", program, len(info.Deps), info.GoVersion, listed["stdlib"].Version)
		}
		for _, module := range info.Deps {
			if got := listed[module.Path].Version; got != module.Version {
				t.Errorf("%s links %s %s, which is listed as %q", program, module.Path, module.Version, got)
			}
		}
	}
}

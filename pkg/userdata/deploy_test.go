package userdata

import (
	"encoding/base64"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
)

// The examples in deploy/ are what test/e2e/install boots, and what users copy.
func TestItDoesWhatTheExamplesDo(t *testing.T) {
	for format, folder := range map[Format]string{CloudInit: "cloud-init", Ignition: "butane"} {
		worker := joiner(format, Worker)
		worker.LeaveOnShutdown = true
		for name, o := range map[string]Options{"controller.yaml": founder(format), "preemptible-worker.yaml": worker} {
			t.Run(folder+"/"+name, func(t *testing.T) {
				got, want := effectOf(o), example(t, "../../deploy/"+folder+"/"+name, o)
				for _, path := range slices.Concat(slices.Collect(maps.Keys(want.files)), slices.Collect(maps.Keys(got.files))) {
					if bare(got.files[path]) != bare(want.files[path]) || got.private[path] != want.private[path] {
						t.Errorf("%s, private: %v\n%s\nThe example's, private: %v\n%s",
							path, got.private[path], got.files[path], want.private[path], want.files[path])
					}
				}
				if got.script != want.script {
					t.Errorf("the script is\n%s\nThe example's:\n%s", got.script, want.script)
				}
			})
		}
	}
}

func bare(text string) string {
	return strings.TrimSpace(regexp.MustCompile(`(?m)^#.*\n`).ReplaceAllString(text, ""))
}

// example fills in the capitals from o. It refuses a key that Make does not know.
func example(t *testing.T, path string, o Options) effect {
	cluster, secret, token := o.Cluster.YAML(), someSet().Secrets.Marshal(), someSet().WorkerToken.Reveal()
	text := strings.NewReplacer(
		"OTHER_SERVERS", o.Servers[0], "SERVERS", o.Servers[0], "SANDBOX_IMAGE", "registry.k8s.io/pause:3.10.2", "WORKER_TOKEN", token,
		"DEB_URL", o.Package.URL, "DEB_SHA256", someSHA256, "ARCHIVE_SHA256", someSHA256,
		"https://ARCHIVE_HOST/ARCHIVE_PATH", o.Package.URL, "https://CNI_PLUGINS_HOST/CNI_PLUGINS_PATH", o.CNIPlugins.URL,
		"CLUSTER_FILE_BASE64", base64.StdEncoding.EncodeToString(cluster), "SECRETS_FILE_BASE64", base64.StdEncoding.EncodeToString(secret),
	).Replace(string(testca.Must(os.ReadFile(path))))
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)

	if o.Format == CloudInit {
		var want, got cloudConfig
		testca.Must(0, decoder.Decode(&want))
		testca.Must(0, yaml.Unmarshal(testca.Must(Make(o)), &got))
		if !slices.Equal(got.Packages, want.Packages) || got.PackageUpdate != want.PackageUpdate {
			t.Errorf("it installs %v, and the example %v", got.Packages, want.Packages)
		}
		return read(CloudInit, []byte(text))
	}
	var butane struct {
		Variant, Version string
		Storage          struct {
			Files []struct {
				Path      string
				Mode      int
				Overwrite bool
				Contents  struct{ Source, Local, Inline string }
			}
		}
		Systemd struct{ Units []ignitionUnit }
	}
	testca.Must(0, decoder.Decode(&butane))
	locals := map[string]string{"cluster.yaml": string(cluster), "secrets/secrets.yaml": string(secret), "worker.token": token}
	e := effect{files: map[string]string{}, private: map[string]bool{}}
	for _, f := range butane.Storage.Files {
		e.files[f.Path], e.private[f.Path] = f.Contents.Source+f.Contents.Inline+locals[f.Contents.Local], f.Mode == 0o600
	}
	e.addUnits(butane.Systemd.Units)
	return e
}

package integration

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

const chartPassword = "only-the-repository-knows"

// packChart returns testdata/chart as an archive of that version.
func packChart(t *testing.T, version string) []byte {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive, folder := tar.NewWriter(zipped), os.DirFS("testdata/chart")
	check(t, fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(folder, name)
		check(t, err)
		if name == "Chart.yaml" {
			data = bytes.Replace(data, []byte("1.0.0"), []byte(version), 1)
		}
		check(t, archive.WriteHeader(&tar.Header{Name: "shop/" + name, Mode: 0o600, Size: int64(len(data))}))
		_, err = archive.Write(data)
		return err
	}))
	check(t, archive.Close())
	check(t, zipped.Close())
	return packed.Bytes()
}

// serveCharts is both a Helm repository and an OCI registry, with two versions of the chart, for those who have the password.
func serveCharts(t *testing.T) *httptest.Server {
	mux, index := http.NewServeMux(), "entries:\n  shop:\n"
	mux.Handle("/v2/", registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	push := func(method, path, mediaType string, body []byte) string {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256(body))
		request, response := httptest.NewRequest(method, "/v2/charts/shop/"+path+"?digest="+digest, bytes.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Content-Type", mediaType)
		if mux.ServeHTTP(response, request); response.Code != http.StatusCreated {
			t.Fatalf("push to %s: %d %s", path, response.Code, response.Body)
		}
		return fmt.Sprintf(`{"mediaType": %q, "digest": %q, "size": %d}`, mediaType, digest, len(body))
	}
	for _, version := range []string{"1.0.0", "1.1.0"} {
		archive := packChart(t, version)
		index += fmt.Sprintf("  - {version: %s, urls: [shop-%[1]s.tgz]}\n", version)
		mux.HandleFunc("/charts/shop-"+version+".tgz", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive) })
		config := push(http.MethodPost, "blobs/uploads/", "application/vnd.cncf.helm.config.v1+json",
			fmt.Appendf(nil, `{"name": "shop", "version": %q}`, version))
		layer := push(http.MethodPost, "blobs/uploads/", "application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive)
		push(http.MethodPut, "manifests/"+version, "application/vnd.oci.image.manifest.v1+json",
			fmt.Appendf(nil, `{"schemaVersion": 2, "config": %s, "layers": [%s]}`, config, layer))
	}
	mux.HandleFunc("/charts/index.yaml", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, index) })
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != chartPassword {
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server
}

// chartLivesItsLife installs, upgrades, rolls back and removes a chart. The scheme is https or oci.
func chartLivesItsLife(t *testing.T, k *kube, base, scheme string) {
	server, name := serveCharts(t), "shop-"+scheme
	host := server.Listener.Addr().String()
	k.File(t, "charts-ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	k.File(t, "charts-password", chartPassword+"\n")
	file := func(more string) string {
		return k.File(t, "cluster.yaml", loopback.ClusterFile(fmt.Sprintf("%saddons:\n- {name: %s, namespace: %[2]s, chart: "+
			"{repository: '%s://%s/charts', name: shop, caFile: charts-ca.pem, %s}}\n", base, name, scheme, host, more)))
	}
	const first, second = "version: 1.0.0", "version: 1.1.0, values: {size: large}"
	const login = ", username: me, passwordFile: charts-password"
	var printed string
	run := func(args ...string) loopback.Result {
		t.Helper()
		result := k.Ctl(args...).OK(t)
		printed += result.Stdout + result.Stderr
		return result
	}
	configMaps, secrets := k.admin.CoreV1().ConfigMaps(name), k.admin.CoreV1().Secrets(name)
	shelves := k.dynamic.Resource(schema.GroupVersionResource{Group: "shop.example.com", Version: "v1", Resource: "shelves"}).Namespace(name)
	passwords := func() (found []string) {
		for _, secret := range []string{name, "db"} {
			got, err := secrets.Get(t.Context(), secret, metav1.GetOptions{})
			check(t, err)
			words := strings.Fields(string(got.Data["config"]))
			found = append(found, words[len(words)-1])
		}
		return found
	}
	writes, err := configMaps.Watch(t.Context(), metav1.ListOptions{})
	check(t, err)
	defer writes.Stop()
	// expectWrites takes the hooks by name, and the chart's own ConfigMap by what it says, in the order of their writing.
	expectWrites := func(want ...string) {
		t.Helper()
		for _, next := range want {
			for got := ""; got == ""; {
				select {
				case event := <-writes.ResultChan():
					written, ok := event.Object.(*corev1.ConfigMap)
					if !ok {
						t.Fatalf("the watch ended with %v", event)
					}
					if got = written.Data["release"]; event.Type == watch.Deleted && got != "" {
						got = "deleted"
					} else if event.Type == watch.Added && got == "" {
						got = written.Name
					}
					if got != "" && got != next {
						t.Fatalf("got %q in place of %q, of %q", got, next, want)
					}
				case <-time.After(loopback.Patience):
					t.Fatalf("%q of %q did not come", next, want)
				}
			}
		}
	}

	k.Ctl("plan", "-f", file(first)).Fails(t, "addons[0].chart", "username and passwordFile")
	run("apply", "-f", file(first+login), "--yes", "--force-conflicts").Says(t, "leaves out ConfigMap pre-delete")
	expectWrites("z-first", "pre-install", "1.0.0 small 1", "post-install")
	_, err = shelves.Get(t.Context(), name, metav1.GetOptions{})
	check(t, err)
	installed := passwords()
	expectServedAPIs(t, k, name)
	run("apply", "-f", file(first+login)).Prints(t, "No change")
	run("apply", "-f", k.File(t, "got.yaml", k.Ctl("config", "get").OK(t).Stdout)).Prints(t, "No change")

	// From here the login is Helm's own.
	k.File(t, "home/.config/helm/repositories.yaml",
		fmt.Sprintf("repositories: [{name: ours, url: '%s/charts', username: me, password: %s}]", server.URL, chartPassword))
	k.File(t, "home/.config/helm/registry/config.json",
		fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("me:"+chartPassword))))
	run("apply", "-f", file(second), "--yes").Says(t, `rendered.version: "1.0.0" -> "1.1.0"`, "1.1.0 large 2")
	expectWrites("z-first", "pre-upgrade", "1.1.0 large 2", "post-upgrade")
	upgraded := passwords()
	run("plan", "-f", file(second), "--detailed-exitcode")

	run("rollback", "--yes")
	expectWrites("pre-rollback", "1.0.0 small 1", "post-rollback")
	run("apply", "-f", file(first)).Prints(t, "No change")
	if back := passwords(); !slices.Equal(upgraded, installed) || !slices.Equal(back, installed) {
		t.Errorf("the passwords went from %q to %q and %q", installed, upgraded, back)
	}
	if stored := k.Ctl("config", "get").OK(t).Stdout; strings.Contains(stored, chartPassword) {
		t.Errorf("the repository's password is stored:\n%s", stored)
	}

	run("apply", "-f", k.File(t, "cluster.yaml", loopback.ClusterFile(base)), "--yes", "--force-conflicts")
	expectWrites("deleted")
	check(t, expect.Gone(secrets.Get(t.Context(), "db", metav1.GetOptions{})))
	if left, err := shelves.List(t.Context(), metav1.ListOptions{}); err != nil || len(left.Items) > 0 {
		t.Errorf("want the kind to stay, with no objects: %v, %v", left, err)
	}

	run("history", "-o", "json")
	logs, err := filepath.Glob(filepath.Join(k.Dir, "logs", "*.log"))
	check(t, err)
	for _, path := range logs {
		printed += expect.File(t, path)
	}
	for _, secret := range append(installed, chartPassword) {
		if len(logs) == 0 || strings.Contains(printed, secret) {
			t.Errorf("want %s in no output and in none of the logs %q", secret, logs)
		}
	}
}

// expectServedAPIs holds the list of built-in APIs that the chart was given to the apiserver's.
func expectServedAPIs(t *testing.T, k *kube, name string) {
	t.Helper()
	rendered, err := k.admin.CoreV1().ConfigMaps(name).Get(t.Context(), name, metav1.GetOptions{})
	check(t, err)
	given := strings.Fields(rendered.Data["apis"])
	_, lists, err := k.admin.Discovery().ServerGroupsAndResources()
	check(t, err)
	served := map[string]bool{}
	for _, list := range lists {
		served[list.GroupVersion] = true
		for _, resource := range list.APIResources {
			api := list.GroupVersion + "/" + resource.Kind
			// The other tests' CRDs are left from addons that are gone.
			if !slices.Contains(given, api) && !strings.Contains(resource.Name, "/") && !strings.Contains(api, "example.") {
				t.Errorf("the chart was not told of %s", api)
			}
		}
	}
	for _, api := range given {
		if strings.ToLower(api) == api && !served[api] {
			t.Errorf("the chart was told of %s, which is not served", api)
		}
	}
}

func TestAClusterBeginsWithAChartAndKeepsItsPasswordsToItself(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c.File(t, "shop.tgz", string(packChart(t, "1.0.0")))
	c.File(t, "overlay/kustomization.yaml", "configMapGenerator: [{name: built, namespace: default, literals: [a=b]}]")
	text := loopback.ClusterFile("addons:\n- {name: shop, namespace: shop, chart: {path: shop.tgz}}\n- {name: apps, kustomize: overlay}\n")
	file := c.File(t, "cluster.yaml", text)
	c.Host(t, "c0").Init(t, text).Fails(t, "addons[0].chart", "`ctl config validate -f FILE -o yaml`")
	rendered := c.Ctl("config", "validate", "-f", file, "-o", "yaml").OK(t).Prints(t, "name: built-").Stdout
	password := regexp.MustCompile(`password = (\w{24})`).FindStringSubmatch(rendered)[1]
	c1 := c.Found(t, "c1", rendered)
	c.Converge(t, 1)

	var plan pb.Plan
	if c.Ctl("plan", "-f", file, "-o", "json").OK(t).Decode(t, &plan); len(plan.GetFields()) > 0 {
		t.Errorf("the first file changes %v", plan.GetFields())
	}
	c.Ctl("upgrade", "--plan", "--kubernetes-version", tools.KubernetesVersion()+"-rc.1").Says(t, "stay as they were rendered", "shop;")

	viewer := c.File(t, "viewer.yaml", c.Ctl("access", "create", "eve", "--role", "viewer").OK(t).Stdout)
	writePodLog(t, c1, "kube-apiserver", 0, "a pod logged "+password)
	c.Ctl("support-bundle", "support.tgz").OK(t)
	for where, seen := range map[string]any{
		"a viewer's config": c.Ctl("config", "get", "--config", viewer).OK(t).Prints(t, "generated"),
		"a viewer's plan":   c.Ctl("plan", "-f", file, "--config", viewer).OK(t).Says(t, "a viewer cannot read what it generated"),
		"a removal's plan":  c.Ctl("plan", "-f", c.File(t, "bare.yaml", loopback.ClusterFile("")), "-o", "json").OK(t).Prints(t, "generated"),
		"a support bundle":  unpack(t, filepath.Join(c.Dir, "support.tgz")),
	} {
		if strings.Contains(fmt.Sprint(seen), password) {
			t.Errorf("%s has the password", where)
		}
	}
}

package chart

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
)

const password = "hunter2-hunter2"

func TestARepositoryIsReachedAsHelmReachesIt(t *testing.T) {
	b := newBench(t)
	b.put(files{"templates/main.yaml": configMap("main", "a: b")})
	archive := testca.Must(os.ReadFile(testca.Must(chartutil.Save(testca.Must(loader.Load(filepath.Join(b.dir, "app"))), b.dir))))
	var gotLogin atomic.Bool
	storage := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		gotLogin.Store(r.Header.Get("Authorization") != "")
		_, _ = w.Write(archive)
	}))
	defer storage.Close()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch user, given, _ := r.BasicAuth(); {
		case user != "me" || given != password:
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/charts/index.yaml":
			fmt.Fprintf(w, "entries:\n  app:\n  - {version: v1.0.0, urls: [files/app.tgz]}\n  - {version: 2.0.0, urls: ['%s/app.tgz']}\n"+
				"  - {version: 3.0.0, urls: [moved]}\n  - {version: 4.0.0, urls: ['lost?signature=%s']}\n", storage.URL, password)
		case r.URL.Path == "/charts/files/app.tgz":
			_, _ = w.Write(archive)
		case r.URL.Path == "/charts/moved":
			http.Redirect(w, r, storage.URL, http.StatusFound)
		case r.URL.Path == "/index.yaml":
			fmt.Fprint(w, "<html>")
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer server.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	b.write("", files{"ca.pem": string(ca), "password": password + "\n"})
	addon := func(version, more string) string {
		return fmt.Sprintf("- {name: shop, chart: {repository: '%s/charts/', name: app, version: %s, %s}}", server.URL, version, more)
	}
	const login = "caFile: ca.pem, username: me, passwordFile: password"

	b.refuses(addon("1.0.0", ""), "as caFile")
	b.refuses(addon("1.0.0", "caFile: ca.pem"), "401", "give username and passwordFile")
	b.refuses(addon("1.0.0", "caFile: ca.pem, username: you, passwordFile: password"), "check the username")
	b.refuses(addon("1.0.1", login), "has no version 1.0.1", "v1.0.0, 2.0.0")
	b.refuses(addon("4.0.0", login), "/charts/lost: 404")
	b.refuses(strings.Replace(addon("1.0.0", login), "app", "ap", 1), "has no chart ap")
	b.refuses(strings.Replace(addon("1.0.0", login), "/charts/", "", 1), "is not the index")

	b.apply(addon("1.0.0", login))
	b.expectData("main", files{"a": "b"})
	if stored := string(b.live.JSON()); strings.Contains(stored, password) || strings.Contains(stored, server.URL) {
		t.Errorf("the repository is stored: %s", stored)
	}
	for _, version := range []string{"2.0.0", "3.0.0"} {
		for _, pass := range []bool{true, false} {
			if b.apply(addon(version, fmt.Sprint(login, ", passCredentials: ", pass))); gotLogin.Load() != pass {
				t.Errorf("with version %s and passCredentials: %t, another server got the login: %t", version, pass, !pass)
			}
		}
	}

	b.write("helm", files{"repositories.yaml": fmt.Sprintf(
		"repositories:\n- {name: ours, url: '%s/charts', username: me, password: %s, caFile: %q}",
		server.URL, password, filepath.Join(b.dir, "ca.pem"))})
	b.apply(addon("1.0.0", ""))
	b.apply("- {name: shop, chart: {path: app-1.0.0.tgz}}")
	b.expectRevision(1)
}

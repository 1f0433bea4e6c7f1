package kube

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
)

func TestAHostWithoutAKubeletHasNothingToDrain(t *testing.T) {
	root := t.TempDir()
	if err := Drain(t.Context(), root, "n", nil); !errors.Is(err, ErrNoKubelet) {
		t.Errorf("Drain returned %v", err)
	}
	if err := DeleteNode(t.Context(), root, "n"); !errors.Is(err, ErrNoKubelet) {
		t.Errorf("DeleteNode returned %v", err)
	}
}

func TestABadKubeconfigIsNamedAndNotQuoted(t *testing.T) {
	const context = "current-context: c\ncontexts: [{name: c, context: {cluster: c, user: c}}]\nusers: [{name: c, user: {}}]\n"
	const goneCA = "clusters: [{name: c, cluster: {server: 'https://127.0.88.1:1', certificate-authority: gone.crt}}]"
	for contents, want := range map[string]string{
		"":               "not a usable kubeconfig",
		"users: hunter2": "not a usable kubeconfig",
		context:          "not a usable kubeconfig",
		context + "clusters: [{name: c, cluster: {server: 'http://127.0.88.1:1'}}]": "https://HOST:PORT",
		context + goneCA: bundle.KubeletDir + "/gone.crt",
	} {
		root := t.TempDir()
		path := filepath.Join(root, bundle.KubeletKubeconfig)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(contents), 0o600)); err != nil {
			t.Fatal(err)
		}
		_, err := kubeletClient(root)
		if err == nil || errors.Is(err, ErrNoKubelet) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("for %q got %v, want %q", contents, err, want)
		}
	}
}

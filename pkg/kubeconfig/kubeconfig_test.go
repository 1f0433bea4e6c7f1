package kubeconfig_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/eyewall-k8s/eyewall/pkg/kubeconfig"
)

func TestYAML(t *testing.T) {
	for name, test := range map[string]struct {
		config   kubeconfig.Config
		ca, user string
	}{
		"inline": {
			kubeconfig.Config{CA: []byte("ca"), Certificate: []byte("cert"), Key: []byte("key")},
			"certificate-authority-data: Y2E=", "client-certificate-data: Y2VydA==\n    client-key-data: a2V5",
		},
		"by path": {
			kubeconfig.Config{CAFile: "/pki/ca.crt", CertificateFile: "/pki/client.pem"},
			"certificate-authority: /pki/ca.crt", "client-certificate: /pki/client.pem\n    client-key: /pki/client.pem",
		},
		"a token that looks like a number": {
			kubeconfig.Config{CAFile: "/pki/ca.crt", Token: "123456.0123456789012345"},
			"certificate-authority: /pki/ca.crt", `token: "123456.0123456789012345"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			test.config.Cluster, test.config.User, test.config.Server = "012345", "no", "https://192.0.2.1:6443"
			got, err := test.config.YAML()
			if err != nil {
				t.Fatal(err)
			}
			want := `apiVersion: v1
clusters:
- cluster:
    ` + test.ca + `
    server: https://192.0.2.1:6443
  name: "012345"
contexts:
- context:
    cluster: "012345"
    user: "no"
  name: no@012345
current-context: no@012345
kind: Config
users:
- name: "no"
  user:
    ` + test.user + "\n"
			if string(got) != want {
				t.Errorf("got:\n%s\nwant:\n%s", got, want)
			}
		})
	}
}

func TestMergeableFilesMergeAndStillHaveThePlainUser(t *testing.T) {
	rules := &clientcmd.ClientConfigLoadingRules{}
	for _, name := range []string{"a", "b"} {
		data, err := kubeconfig.Config{Cluster: name, User: "admin", Server: "https://" + name, Token: name, Mergeable: true}.YAML()
		path := filepath.Join(t.TempDir(), name)
		if err := errors.Join(err, os.WriteFile(path, data, 0o600)); err != nil {
			t.Fatal(err)
		}
		rules.Precedence = append(rules.Precedence, path)
	}
	wantToken := func(rules *clientcmd.ClientConfigLoadingRules, flags clientcmd.ConfigOverrides, want string) {
		t.Helper()
		got, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &flags).ClientConfig()
		if err != nil || got.BearerToken != want {
			t.Errorf("the context %q and the user %q do not give the token of %s: %v", flags.CurrentContext, flags.Context.AuthInfo, want, err)
		}
	}
	wantToken(rules, clientcmd.ConfigOverrides{CurrentContext: "admin@a"}, "a")
	wantToken(rules, clientcmd.ConfigOverrides{CurrentContext: "admin@b"}, "b")
	alone := &clientcmd.ClientConfigLoadingRules{ExplicitPath: rules.Precedence[1]}
	wantToken(alone, clientcmd.ConfigOverrides{Context: clientcmdapi.Context{AuthInfo: "admin"}}, "b")
}

func TestYAMLRefusesWhatAClientWould(t *testing.T) {
	const server = "https://192.0.2.1:6443"
	pem := []byte("pem")
	for want, config := range map[string]kubeconfig.Config{
		"and a server":              {Cluster: "c", User: "u"},
		"CA is given both":          {Cluster: "c", User: "u", Server: server, CA: pem, CAFile: "ca.crt"},
		"certificate is given both": {Cluster: "c", User: "u", Server: server, Certificate: pem, Key: pem, CertificateFile: "u.pem"},
		"given together":            {Cluster: "c", User: "u", Server: server, Certificate: pem},
	} {
		if _, err := config.YAML(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

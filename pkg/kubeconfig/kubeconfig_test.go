package kubeconfig_test

import (
	"strings"
	"testing"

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

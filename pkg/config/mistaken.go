package config

import (
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

var (
	tfvarsLine = regexp.MustCompile(`(?m)^(?:cluster_name|api_servers|etcd_servers|networking|pod_cidr|service_cidr)\s*=`)
	moduleLine = regexp.MustCompile(`(?m)^module\s+"[\w-]+"\s*\{`)
	kindName   = regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,62}$`)
)

// mistakenFor says what a file is if it is plainly not a cluster file, and returns "" otherwise.
// One sentence then stands for a page of unknown fields, whose names might be secret.
func mistakenFor(text string, docs []*yaml.Node) string {
	const (
		hint   = "; `ctl config init` prints a cluster file to start from"
		tfvars = "this is a Terraform variables file, not a cluster file; convert it with `ctl config import`"
	)
	head := text[:min(len(text), 64<<10)]
	if moduleLine.MatchString(head) && (len(docs) == 0 || document.Get(docs[0], "name") == nil) {
		return "this is a Terraform file, not a cluster file; convert Typhoon's with `ctl config import`"
	}
	if len(docs) == 0 || docs[0].Kind != yaml.MappingNode {
		switch {
		case tfvarsLine.MatchString(head):
			return tfvars
		case strings.HasPrefix(strings.TrimSpace(head), "-----BEGIN "):
			return "this is a PEM key or certificate, not a cluster file" + hint
		case len(docs) > 0:
			return `this is not a cluster file, which is made of "key: value" lines` + hint
		}
		return ""
	}
	root := docs[0]
	has := func(key string) bool { return document.Get(root, key) != nil }
	apiVersion, kind := document.Scalar(root, "apiVersion"), document.Scalar(root, "kind")
	switch {
	case apiVersion == APIVersion && kind == "Credentials":
		return "this file holds ctl's credentials, and is not a cluster file; pass it with --config, and the cluster file with -f"
	case strings.HasPrefix(apiVersion, "kubeadm.k8s.io/"):
		return "this is a kubeadm config, not a cluster file" + hint
	case has("clusters") && (kind == "Config" || has("users") || has("contexts")):
		return "this is a kubeconfig, not a cluster file" + hint
	case has("cluster_name") && !has("name") && !has("kubernetesVersion"):
		return tfvars
	case has("name") && has("kubernetesVersion"):
		return ""
	case apiVersion == APIVersion && kind == "Secrets":
		return "this file holds a cluster's secrets, and is not a cluster file; pass it with --secrets-file"
	case apiVersion != "" && !strings.HasPrefix(apiVersion, "eyewall") && kindName.MatchString(kind):
		return "this is a " + kind + " object of another program, not a cluster file; list Kubernetes manifests under addons or staticPods"
	}
	known := fieldsOf(reflect.TypeFor[Cluster]()).names()
	for key := range document.Pairs(root) {
		if closest(key.Value, known) != "" {
			return ""
		}
	}
	if tfvarsLine.MatchString(head) {
		return tfvars
	}
	return "this is not a cluster file: it has none of its fields, such as name and kubernetesVersion" + hint
}

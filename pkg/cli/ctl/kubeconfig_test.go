package ctl

import (
	"testing"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/kubeconfig"
)

func TestARenamedKubeconfigHasNoNameThatAnotherCouldHave(t *testing.T) {
	file := testca.Must(kubeconfig.Config{Cluster: "prod", User: "admin", Server: "https://a", Token: "t", Mergeable: true}.YAML())
	var got clientcmdv1.Config
	if err := yaml.Unmarshal(testca.Must(renameCluster(file, "twin")), &got); err != nil {
		t.Fatal(err)
	}
	if users := got.AuthInfos; len(users) != 1 || users[0].Name != "admin@twin" || users[0].AuthInfo.Token != "t" {
		t.Errorf("the users are %v", users)
	}
}

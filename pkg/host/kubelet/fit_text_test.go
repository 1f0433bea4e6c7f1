package kubelet_test

import (
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/host/kubelet"
)

func TestFitWritesAnyText(t *testing.T) {
	data, err := kubelet.Fit([]byte("{\"providerID\": \"a\u009b\"}"), kubelet.Host{})
	var got struct{ ProviderID string }
	if err != nil || yaml.Unmarshal(data, &got) != nil || got.ProviderID != "a\u009b" {
		t.Errorf("got %q, %v", data, err)
	}
}

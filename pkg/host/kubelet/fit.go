package kubelet

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/eyewall-k8s/eyewall/pkg/internal/grace"
	"github.com/eyewall-k8s/eyewall/pkg/internal/yamltext"
)

// maxConfigSize is far above any real kubeconfig or kubelet configuration.
const maxConfigSize = 1 << 20

// Host holds the kubelet's settings that depend on the host. An empty one keeps the kubelet's default.
type Host struct {
	// CgroupDriver is systemd or cgroupfs.
	CgroupDriver string
	// ResolvConf is the file from which pods get their name servers.
	ResolvConf string
	// ResolvText is what must be written to that file. It is empty if the file is the host's own.
	ResolvText string
	// RuntimeEndpoint is the CRI socket, as unix://PATH.
	RuntimeEndpoint string
	// Drains is true if a drain takes the place of the graceful shutdown in the configuration.
	Drains bool
}

// Fit turns a KubeletConfiguration in JSON into YAML, with the host's settings where it has none.
// It works on the text and not on the Go type, which would drop explicit zeros and unknown fields.
func Fit(config []byte, h Host) ([]byte, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(config, &fields); err != nil {
		return nil, fmt.Errorf("decode the kubelet's configuration: %w", err)
	}
	if fields == nil {
		return nil, errors.New("decode the kubelet's configuration: it is null")
	}
	fitted := map[string]any{}
	for name, value := range map[string]string{
		"cgroupDriver":             h.CgroupDriver,
		"resolvConf":               h.ResolvConf,
		"containerRuntimeEndpoint": h.RuntimeEndpoint,
	} {
		if value != "" {
			fitted[name] = value
		}
	}
	for name, value := range fields {
		if string(value) != "null" {
			fitted[name] = value
		}
	}
	if h.Drains {
		delete(fitted, grace.TotalField)
		delete(fitted, grace.CriticalField)
	}
	out, err := yamltext.Marshal(fitted)
	if err != nil {
		return nil, fmt.Errorf("encode the kubelet's configuration: %w", err)
	}
	return out, nil
}

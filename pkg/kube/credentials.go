package kube

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// ErrNoKubelet means that the host's kubelet has never finished TLS bootstrap, so it has no Node.
var ErrNoKubelet = errors.New("the kubelet on this host has no credentials: it has not joined Kubernetes")

func endpointCredentials(root string, endpoint *pb.Endpoint) (conn.Credentials, error) {
	ca, err := readBeneath(root, endpoint.GetCaFile())
	if err != nil {
		return conn.Credentials{}, fmt.Errorf("read the Kubernetes CA: %w", err)
	}
	pair, err := readBeneath(root, endpoint.GetCertificateFile())
	if err != nil {
		return conn.Credentials{}, fmt.Errorf("read the applier's certificate: %w", err)
	}
	return conn.Credentials{CA: ca, Certificate: pair, Key: pair}, nil
}

// kubeletClient returns a client with the kubelet's identity.
func kubeletClient(root string) (*conn.Client, error) {
	return kubeletClientAt(root, bundle.KubeletKubeconfig, "")
}

// kubeletClientAt is kubeletClient by a kubeconfig, for the apiserver at a URL. With none, it is the kubelet's own.
func kubeletClientAt(root, kubeconfig, server string) (*conn.Client, error) {
	path := filepath.Join(root, kubeconfig)
	data, err := readBeneath(root, kubeconfig)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoKubelet
	}
	if err != nil {
		return nil, fmt.Errorf("read the kubelet's credentials: %w", err)
	}
	// The parser's error is dropped, because it can quote a key.
	damaged := fmt.Errorf("%s is not a usable kubeconfig; `nodelet run` has the kubelet write another", path)
	config, err := clientcmd.Load(data)
	if err != nil || config.Contexts[config.CurrentContext] == nil {
		return nil, damaged
	}
	current := config.Contexts[config.CurrentContext]
	cluster, user := config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo]
	if cluster == nil || user == nil {
		return nil, damaged
	}
	return conn.New(cmp.Or(server, cluster.Server), func() (conn.Credentials, error) {
		var failure error
		load := func(inline []byte, file string) []byte {
			if len(inline) > 0 || file == "" {
				return inline
			}
			if !filepath.IsAbs(file) {
				file = filepath.Join(filepath.Dir(kubeconfig), file)
			}
			data, err := readBeneath(root, file)
			if err != nil {
				failure = fmt.Errorf("read a file that %s names: %w", path, err)
			}
			return data
		}
		credentials := conn.Credentials{
			CA:          load(cluster.CertificateAuthorityData, cluster.CertificateAuthority),
			Certificate: load(user.ClientCertificateData, user.ClientCertificate),
			Key:         load(user.ClientKeyData, user.ClientKey),
		}
		return credentials, failure
	})
}

// readBeneath reads a host file. An empty path has no contents.
func readBeneath(root, path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	full := filepath.Join(root, path)
	// The kubelet links to its current certificate by an absolute path, which lies beneath root too.
	if target, err := os.Readlink(full); err == nil && filepath.IsAbs(target) {
		if data, err := os.ReadFile(filepath.Join(root, target)); err == nil {
			return data, nil
		}
	}
	return os.ReadFile(full)
}

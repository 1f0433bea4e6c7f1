package kubelet

import (
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

// ClientCertificate returns the certificate that the kubelet got by TLS bootstrap, or nil.
func ClientCertificate() *x509.Certificate {
	data, _ := os.ReadFile(bundle.KubeletClientCertificate)
	certs, err := pki.ParseCertificates(data)
	if err != nil {
		return nil
	}
	return certs[0]
}

// DropCredentials makes a kubelet, which must not be running, bootstrap again at its next start. Left
// alone, it would keep any certificate that has not expired, however often that is refused.
func DropCredentials() error {
	files, err := filepath.Glob(filepath.Join(filepath.Dir(bundle.KubeletClientCertificate), "kubelet-client-*.pem"))
	for _, path := range append([]string{bundle.KubeletKubeconfig}, files...) {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}

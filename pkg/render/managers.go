package render

import (
	"strconv"

	"github.com/eyewall-k8s/eyewall/pkg/kubeconfig"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// kubeconfigFile is the name of a manager's kubeconfig in its directory.
const kubeconfigFile = "kubeconfig"

// managerFlags gives p what the controller manager and the scheduler have in common. It returns the
// flags for that, and the path of the trusted CAs.
func managerFlags(p *component, ca authority, n Node, port int) (args flags, trusted string, err error) {
	p.trustHost()
	trusted = p.file("ca.crt", ca.trusted())
	// Kubernetes binds its built-in roles for each component to this user name.
	user := "system:" + p.name
	content, err := kubeconfig.Config{
		Cluster: p.cluster.Name,
		User:    user,
		// In an upgrade, only the apiserver on the same host is sure to be no older than its client.
		Server:          n.apiServer().https(),
		CAFile:          trusted,
		CertificateFile: p.certificate("client.pem", ca, &pb.Certificate{CommonName: user, Client: true}),
	}.YAML()
	if err != nil {
		return nil, "", err
	}
	credentials := p.file(kubeconfigFile, content)
	// The node's addresses are there for those who widen --bind-address to scrape metrics.
	serving := p.certificate("server.pem", ca, &pb.Certificate{
		CommonName: p.name, IpAddresses: distinct(append(texts(n.Addresses), n.localAddress())), Server: true,
		Socket: hostPort{n.localAddress(), port}.String(),
	})
	return flags{
		"--kubeconfig=" + credentials,
		"--authentication-kubeconfig=" + credentials,
		"--authorization-kubeconfig=" + credentials,
		// The lookup is fatal while the apiserver is still starting, and costs a restart's back-off.
		"--authentication-skip-lookup=true",
		"--client-ca-file=" + trusted,
		"--bind-address=" + n.localAddress(),
		"--secure-port=" + strconv.Itoa(port),
		"--tls-cert-file=" + serving,
		"--tls-private-key-file=" + serving,
		"--leader-elect=true",
		// A candidate waits up to 2.2 times this between tries. The default is two seconds.
		"--leader-elect-retry-period=500ms",
		"--profiling=false",
	}, trusted, nil
}

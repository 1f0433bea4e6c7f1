package render

import (
	"net"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// etcd renders n's member. The manifest is the same for a learner and a voter, and before and after
// its first start, so neither step restarts it.
func etcd(t *Target, n Node) (*pb.Spec, error) {
	c, ca := t.Configs.Etcd, t.Keys.etcdCA()
	p := newComponent(n, bundle.Etcd, etcdUser, c, c.Etcd)
	p.restartWithKubelet(t)
	p.mounts = append(p.mounts, p.directory("data", bundle.EtcdDataDir))

	// A peer's certificate must hold the address that it calls from, which between loopback
	// addresses is always 127.0.0.1.
	peerAddresses := texts(n.Addresses)
	if n.primary().IsLoopback() {
		peerAddresses = distinct(append(peerAddresses, loopback))
	}
	trusted := p.file("ca.crt", ca.trusted())
	// etcd also presents its serving certificate as a client, when its HTTP gateway calls its gRPC server.
	serving := p.certificate("server.pem", ca,
		&pb.Certificate{
			CommonName: "etcd:server:" + n.Name, IpAddresses: texts(n.Addresses), Server: true, Client: true,
			Socket: n.socket(bundle.EtcdClientPort), DnsNames: t.oldEtcdNames(n),
		})
	peer := p.certificate("peer.pem", ca,
		&pb.Certificate{
			CommonName: "etcd:peer:" + n.Name, IpAddresses: peerAddresses, Server: true, Client: true, Socket: n.socket(bundle.EtcdPeerPort),
			DnsNames: t.oldEtcdNames(n),
		})

	state := "existing"
	if n.Etcd.Founder {
		state = "new"
	}
	metrics := hostPort{n.localAddress(), bundle.EtcdMetricsPort}
	proc := process{
		flags: flags{
			"--name=" + n.Name,
			"--data-dir=" + bundle.EtcdDataDir,
			"--listen-client-urls=" + EtcdClientURL(n.primary()),
			"--advertise-client-urls=" + EtcdClientURL(n.primary()),
			"--listen-peer-urls=" + EtcdPeerURL(n.primary()),
			"--initial-advertise-peer-urls=" + EtcdPeerURL(n.primary()),
			"--listen-metrics-urls=" + metricsURLs(c.Etcd.MetricsAddress, n, metrics),
			"--initial-cluster=" + n.Etcd.InitialCluster,
			"--initial-cluster-state=" + state,
			"--client-cert-auth=true",
			"--trusted-ca-file=" + trusted,
			"--cert-file=" + serving,
			"--key-file=" + serving,
			"--peer-client-cert-auth=true",
			"--peer-trusted-ca-file=" + trusted,
			"--peer-cert-file=" + peer,
			"--peer-key-file=" + peer,
			// Keeps the apiserver's caches of quiet resources close to the current revision.
			progressFlag(c),
		},
		lifecycle: afterAPIServer(c),
		resources: requests("100m", "128Mi"),
		alive:     httpGet(corev1.URISchemeHTTP, metrics.host, bundle.EtcdMetricsPort, "/livez"),
		healthy:   &pb.Endpoint{Url: metrics.http() + "/readyz"},
	}
	if EtcdTakesTwoLearners(c) {
		proc.flags = append(proc.flags, "--max-learners=2")
	}
	if n.Etcd.Learner {
		// etcd never calls a learner ready.
		proc.healthy.Url = metrics.http() + "/livez"
	}
	if n.Etcd.SoleSurvivor {
		proc.flags = append(proc.flags, "--force-new-cluster=true")
	}
	if n.Etcd.Started {
		proc.requiresData = bundle.EtcdLogDir
	}
	return p.run(proc)
}

// metricsURLs adds the user's address to the local one, which the health checks go on using.
func metricsURLs(address string, n Node, local hostPort) string {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return local.http()
	}
	if host == config.NodeAddress {
		return strings.Join(distinct([]string{local.http(), "http://" + net.JoinHostPort(n.primary().String(), port)}), ",")
	}
	if port == strconv.Itoa(local.port) {
		// It covers the local address, which could not be bound beside it.
		return "http://" + address
	}
	return local.http() + ",http://" + address
}

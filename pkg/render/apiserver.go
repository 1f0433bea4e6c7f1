package render

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// The identities under which the apiserver calls others.
const (
	kubeletClientUser = "kube-apiserver-kubelet-client"
	frontProxyUser    = "front-proxy-client"
)

func apiServer(t *Target, n Node) (*pb.Spec, error) {
	c, ca := t.Configs.APIServer, t.Keys.kubernetesCA()
	p := newComponent(n, bundle.APIServer, apiServerUser, c, c.APIServer.Extras)
	p.extras.ExtraArgs = alsoAccepting(c.APIServer, t.Issuers)
	p.trustHost()

	encryption, err := encryptionConfig(t.Keys.Encryption)
	if err != nil {
		return nil, err
	}
	// The client CA is reloaded, but the same file verifies kubelets. That use is never reloaded
	// before 1.36, and from then on only minutes later, with no sign that a rotation could wait for.
	trusted := p.file("ca.crt", ca.trusted())
	serving := p.certificate("server.pem", ca, apiServerCertificate(c, n))
	kubeletClient := p.certificate("kubelet-client.pem", ca,
		&pb.Certificate{CommonName: kubeletClientUser, Organizations: t.kubeletClientGroups(), Client: true})
	etcdClient := p.certificate("etcd-client.pem", t.Keys.etcdCA(), &pb.Certificate{CommonName: "kube-apiserver-etcd-client", Client: true})

	args := slices.Concat(
		listenFlags(c, n),
		flags{
			"--tls-cert-file=" + serving,
			"--tls-private-key-file=" + serving,
			"--client-ca-file=" + trusted,
			"--etcd-servers=" + EtcdClientURL(n.primary()),
			"--etcd-cafile=" + p.file("etcd-ca.crt", t.Keys.Etcd.trusted()),
			"--etcd-certfile=" + etcdClient,
			"--etcd-keyfile=" + etcdClient,
			"--encryption-provider-config=" + p.file("encryption.yaml", encryption),
			"--kubelet-certificate-authority=" + trusted,
			"--kubelet-client-certificate=" + kubeletClient,
			"--kubelet-client-key=" + kubeletClient,
			"--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname",
			"--service-cluster-ip-range=" + c.Network.ServiceCIDR.String(),
			"--service-account-key-file=" + p.file("service-account.pub", t.Keys.ServiceAccount.trusted()),
			"--service-account-signing-key-file=" + p.file("service-account.key", t.Keys.ServiceAccount.Signer.Secret),
			"--allow-privileged=true",
			"--profiling=false",
			// It fails /readyz and goes on serving for this long, so that proxies have turned away before it stops.
			"--shutdown-delay-duration=3s",
			// Without this, open watches hold up every shutdown until the kubelet kills the process. There is no
			// --shutdown-send-retry-after: it makes clients wait five seconds, where a GOAWAY moves them on at once.
			"--shutdown-watch-termination-grace-period=2s",
		},
		issuerFlags(c.APIServer),
		accessFlags(c.APIServer.Extras),
	)
	oidc, err := oidcFlags(p)
	if err != nil {
		return nil, err
	}
	podSecurity, err := podSecurityFlags(p)
	if err != nil {
		return nil, err
	}
	args = slices.Concat(args, auditFlags(p), oidc, podSecurity)
	if c.APIServer.Aggregation {
		args = append(args, aggregationFlags(p, t.Keys.aggregationCA(), t.AdoptedFrom)...)
	}
	// An apiserver whose etcd restarts under it would stall its clients, so it is drained and restarted too.
	member, err := etcd(t, n)
	if err != nil {
		return nil, err
	}
	p.readOnce = append(p.readOnce, []byte(member.GetStaticPods()[0].GetHash()))
	p.extras.ExtraArgs = withNodeRestriction(p.extras.ExtraArgs)
	return p.run(process{
		flags:        args,
		capabilities: []corev1.Capability{netBindService},
		resources:    requests("200m", "256Mi"),
		// The kubelet's probes carry no credentials, and anonymous requests are refused.
		alive: corev1.ProbeHandler{
			TCPSocket: &corev1.TCPSocketAction{Host: n.primary().String(), Port: intstr.FromInt32(bundle.APIServerPort)},
		},
		healthy: apiServerEndpoint(n, "/readyz", HealthClientFile),
	})
}

// apiServerCertificate names no other controller, so growth reissues nothing.
func apiServerCertificate(c *config.Cluster, n Node) *pb.Certificate {
	names := []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + c.Network.Domain, "localhost"}
	addresses := slices.Concat(texts(n.Addresses), texts(c.Network.APIServerIPs()), []string{loopback, "::1"})
	if c.APIServer.VirtualIP != "" {
		addresses = append(addresses, c.APIServer.VirtualIP)
	}
	for _, host := range slices.Concat(c.APIServer.Hosts, c.APIServer.ExtraSANs) {
		if addr, err := netip.ParseAddr(host); err == nil {
			addresses = append(addresses, addr.String())
		} else {
			names = append(names, host)
		}
	}
	return &pb.Certificate{
		CommonName: bundle.APIServer, DnsNames: distinct(names), IpAddresses: distinct(addresses), Server: true, Socket: n.apiServer().String(),
	}
}

func listenFlags(c *config.Cluster, n Node) flags {
	// The advertised address backs the kubernetes Service, so it must be of that Service's family.
	advertised, ok := n.addressFor(c.Network.ServiceCIDR[0])
	if !ok {
		advertised = n.primary()
	}
	args := flags{"--advertise-address=" + advertised.String(), "--secure-port=" + strconv.Itoa(bundle.APIServerPort)}
	switch {
	case n.primary().IsLoopback():
		// Kubernetes refuses a loopback address as the endpoint of a Service.
		return append(args, "--bind-address="+n.primary().String(), "--endpoint-reconciler-type=none")
	case n.primary().Is6():
		return append(args, "--bind-address=::")
	default:
		// Go serves both families on either unspecified address.
		return append(args, "--bind-address=0.0.0.0")
	}
}

// issuerFlags publishes the signing keys beneath the issuer. The default would be each apiserver's
// own address, which differs between them and is out of reach for a cloud's OIDC federation.
func issuerFlags(a config.APIServer) flags {
	args := flags{"--service-account-issuer=" + a.ServiceAccountIssuer}
	if signer := IssuersOf(a).Names[0]; strings.HasPrefix(signer, "https://") {
		args = append(args, "--service-account-jwks-uri="+strings.TrimSuffix(signer, "/")+"/openid/v1/jwks")
	}
	return args
}

// accessFlags leaves out each default that the apiserver refuses beside a user's config file.
func accessFlags(extras config.Extras) flags {
	args := flags{"--enable-bootstrap-token-auth=true", "--enable-admission-plugins=NodeRestriction"}
	if !configuresAnonymous(extras) {
		args = append(args, "--anonymous-auth=false")
	}
	if !flags(extras.ExtraArgs).has("authorization-config") {
		args = append(args, "--authorization-mode=Node,RBAC")
	}
	return args
}

// configuresAnonymous reports whether --authentication-config names an extra file with an anonymous section.
func configuresAnonymous(extras config.Extras) bool {
	var parsed struct {
		Anonymous *struct{} `json:"anonymous"`
	}
	i := extraFileIndex(extras, "authentication-config")
	// A file that does not parse is the apiserver's to report.
	return i >= 0 && yaml.Unmarshal([]byte(extras.ExtraFiles[i].Content), &parsed) == nil && parsed.Anonymous != nil
}

// withNodeRestriction keeps that plugin in a user's list of admission plugins, where repeated flags
// add up. Without it, the grant that lets a kubelet delete its own Node would cover every Node.
func withNodeRestriction(user flags) flags {
	const name = "enable-admission-plugins"
	if !user.has(name) || slices.Contains(user.items(name), "NodeRestriction") {
		return user
	}
	return append(flags{"--" + name + "=NodeRestriction"}, user...)
}

func aggregationFlags(p *component, ca authority, adoptedFrom string) flags {
	allowed := frontProxyUser
	// Typhoon lists no names, which admits any. Kubernetes publishes the union of all apiservers' lists to extension servers,
	// so our name alone would shut out those that have yet to move, and all of them after an abort.
	if adoptedFrom == adoption.Typhoon {
		allowed += ",kube-apiserver"
	}
	client := p.certificate("front-proxy-client.pem", ca, &pb.Certificate{CommonName: frontProxyUser, Client: true})
	return flags{
		"--proxy-client-cert-file=" + client,
		"--proxy-client-key-file=" + client,
		"--requestheader-client-ca-file=" + p.reloadedFile("front-proxy-ca.crt", ca.trusted()),
		"--requestheader-allowed-names=" + allowed,
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
	}
}

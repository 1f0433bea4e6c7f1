package config

import "strings"

// ownership lists the settings of one program that a cluster file may not override, because the
// cluster's identity, membership or health checks rest on them.
type ownership []struct {
	// names has spaces between them. One that ends in * is a prefix.
	names string
	fix   string
}

func (o ownership) find(name string) (fix string, ok bool) {
	for _, group := range o {
		for pattern := range strings.FieldsSeq(group.names) {
			if prefix, wild := strings.CutSuffix(pattern, "*"); pattern == name || wild && strings.HasPrefix(name, prefix) {
				return group.fix, true
			}
		}
	}
	return "", false
}

const (
	fixKeys     = "remove it: Eyewall issues the keys and certificates itself; certificates sets their lifetimes"
	fixIdentity = "remove it: Eyewall gives each component its own credentials"
	fixAddress  = "remove it, and choose the host's address with --address when it joins"
	fixName     = "remove it, and choose the host's name with --name when it joins"
	fixPort     = "remove it: health checks and other components rely on it"
	fixAccess   = "remove it: the kubelet admits only callers that the apiserver authorises"
	fixPods     = "set network.podCIDR instead"
	fixServices = "set network.serviceCIDR instead"
	fixCloud    = "set cloudProvider instead"
	fixStatic   = "list your pods under staticPods instead"
	fixTaints   = "set the taints of a pool in nodePools instead"
	fixDomain   = "set network.domain instead"
	fixRegister = "remove it: every host registers as a Node"
)

// ownedFlags returns the flags that Eyewall owns, for a section of the file.
func ownedFlags(section string) ownership {
	switch section {
	case "apiServer":
		return ownership{
			{"secure-port", "the apiserver always listens on 6443, so set apiServer.externalPort for the port that clients dial"},
			{"advertise-address bind-address", fixAddress},
			{"service-cluster-ip-range", fixServices},
			{"etcd-servers etcd-cafile etcd-certfile etcd-keyfile etcd-prefix", "remove it: each apiserver uses the etcd on its own host"},
			{"tls-cert-file tls-private-key-file cert-dir", "remove it, and list the certificate's names in apiServer.extraSANs"},
			{"client-ca-file kubelet-certificate-authority kubelet-client-certificate kubelet-client-key", fixKeys},
			{"service-account-key-file service-account-signing-key-file service-account-signing-endpoint", fixKeys},
			{"encryption-provider-config encryption-provider-config-automatic-reload", "remove it: Eyewall encrypts Secrets with a key of its own"},
			{"requestheader-client-ca-file requestheader-allowed-names proxy-client-cert-file proxy-client-key-file",
				"set apiServer.aggregation instead"},
			{"enable-bootstrap-token-auth", "remove it: kubelets join with the bootstrap token (see bootstrapToken)"},
		}
	case "controllerManager":
		return ownership{
			{"kubeconfig authentication-kubeconfig authorization-kubeconfig master", fixIdentity},
			{"secure-port", fixPort},
			{"tls-cert-file tls-private-key-file cert-dir client-ca-file root-ca-file service-account-private-key-file", fixKeys},
			{"cluster-signing-duration", "set certificates.kubeletLifetime instead"},
			{"cluster-signing-*", fixKeys},
			{"cluster-cidr", fixPods},
			{"node-cidr-mask-size*", "set network.nodeMaskSize instead"},
			{"service-cluster-ip-range", fixServices},
			{"cloud-provider", fixCloud},
		}
	case "scheduler":
		// --config stays free: it is the only way to give the scheduler profiles.
		return ownership{
			{"kubeconfig authentication-kubeconfig authorization-kubeconfig master", fixIdentity},
			{"secure-port port", fixPort},
			{"tls-cert-file tls-private-key-file cert-dir client-ca-file", fixKeys},
		}
	case "etcd":
		return ownership{
			{"name", fixName},
			{"initial-cluster* force-new-cluster discovery*",
				"remove it: etcd's members follow the controllers (see `controlplane-d join` and `ctl node remove`)"},
			{"listen-client-urls listen-client-http-urls listen-peer-urls advertise-client-urls initial-advertise-peer-urls", fixAddress},
			{"listen-metrics-urls", "set etcd.metricsAddress instead"},
			{"data-dir wal-dir", "remove it, and mount the disk that etcd should use at /var/lib/etcd on the host"},
			{"cert-file key-file client-cert-file client-key-file trusted-ca-file client-cert-auth auto-tls", fixKeys},
			{"peer-cert-file peer-key-file peer-client-cert-file peer-client-key-file peer-trusted-ca-file peer-client-cert-auth peer-auto-tls",
				fixKeys},
			{"config-file", "etcd would ignore every other flag, so give its settings in etcd.extraArgs"},
		}
	default:
		return ownership{
			{"config config-dir", "put the settings in kubelet.config instead"},
			{"kubeconfig bootstrap-kubeconfig", fixIdentity},
			{"hostname-override", fixName},
			{"node-ip address", fixAddress},
			{"port healthz-port healthz-bind-address enable-server", fixPort},
			{"tls-cert-file tls-private-key-file cert-dir client-ca-file rotate-certificates rotate-server-certificates", fixKeys},
			{"anonymous-auth authorization-mode authentication-token-webhook", fixAccess},
			{"root-dir", "remove it, and mount the disk that the kubelet should use at /var/lib/kubelet on the host"},
			{"pod-manifest-path manifest-url", fixStatic},
			{"register-with-taints", fixTaints},
			{"register-node", fixRegister},
			{"cluster-domain", fixDomain},
			{"pod-cidr", fixPods},
			{"cloud-provider", fixCloud},
		}
	}
}

func ownedKubeletFields() ownership {
	return ownership{
		{"staticPodPath staticPodURL", fixStatic},
		{"address", fixAddress},
		{"port healthzPort healthzBindAddress enableServer", fixPort},
		{"tlsCertFile tlsPrivateKeyFile rotateCertificates serverTLSBootstrap authentication.x509.clientCAFile", fixKeys},
		{"authentication.anonymous.enabled authentication.webhook.enabled authorization.mode", fixAccess},
		{"registerWithTaints", fixTaints},
		{"registerNode", fixRegister},
		{"clusterDomain", fixDomain},
		{"podCIDR", fixPods},
	}
}

func ownedKubeProxyFields() ownership {
	return ownership{
		{"mode", "set components.kubeProxy.mode instead"},
		{"clusterCIDR", fixPods},
		{"hostnameOverride", fixName},
		{"clientConnection.kubeconfig", fixIdentity},
		{"healthzBindAddress", fixPort},
	}
}

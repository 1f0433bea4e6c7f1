package takeover

import (
	"strconv"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
)

// isCredential reports whether a flag names a key, a certificate or a kubeconfig that Eyewall gives the program itself.
func isCredential(program, name string) bool {
	const serving = "tls-cert-file tls-private-key-file cert-dir client-ca-file "
	const managers = serving + "kubeconfig authentication-kubeconfig authorization-kubeconfig master requestheader-client-ca-file "
	switch program {
	case bundle.APIServer:
		return among(serving+"etcd-cafile etcd-certfile etcd-keyfile kubelet-certificate-authority kubelet-client-certificate "+
			"kubelet-client-key service-account-key-file service-account-signing-* encryption-provider-config requestheader-client-ca-file "+
			"proxy-client-cert-file proxy-client-key-file", name)
	case bundle.ControllerManager:
		return among(managers+"root-ca-file service-account-private-key-file cluster-signing-*", name) && name != "cluster-signing-duration"
	case bundle.Scheduler:
		return among(managers, name)
	default:
		return among("cert-file key-file client-cert-file client-key-file trusted-ca-file peer-cert-file peer-key-file "+
			"peer-client-cert-file peer-client-key-file peer-trusted-ca-file", name)
	}
}

// ownedFlag reports whether Eyewall decides a flag. text says what its users would notice, with VALUE for Eyewall's value.
func ownedFlag(program, name string) (text string, owned bool) {
	var rows [][2]string
	switch program {
	case bundle.APIServer:
		rows = [][2]string{
			{"advertise-address", "is the Node's address, VALUE on this host"},
			{"bind-address", "is VALUE, so nothing else on a controller may listen on port 6443"},
			{"etcd-servers", "is the member on its own host"},
			{"requestheader-allowed-names", "is VALUE, the name in Eyewall's certificate"},
			{"enable-bootstrap-token-auth", "is on, since new kubelets start from a token"},
			{"encryption-provider-config-automatic-reload", "goes: `ctl rotate encryption-key` changes the keys"},
			{"secure-port etcd-prefix service-cluster-ip-range", ""},
		}
	case bundle.ControllerManager:
		rows = [][2]string{
			{"use-service-account-credentials", "is on, since RBAC gives the controllers their rights so"},
			{"node-cidr-mask-size*", "is network.nodeMaskSize in the file"},
			{"secure-port cluster-cidr service-cluster-ip-range cloud-provider cluster-signing-duration", ""},
		}
	case bundle.Scheduler:
		rows = [][2]string{{"secure-port port", ""}}
	default:
		rows = [][2]string{
			{"listen-client-urls", "is only the Node's address, VALUE on this host; scripts that call 127.0.0.1:2379, " +
				"or use the old tool's certificates, must change (`ctl backup` takes snapshots)"},
			{"listen-metrics-urls", "is VALUE on this host"},
			{"client-cert-auth peer-client-cert-auth", "is on, so every caller needs a certificate"},
			{"peer-cert-allowed-cn peer-cert-allowed-hostname client-cert-allowed-hostname",
				"goes, since Eyewall's certificates have other names; etcd admits all that its CA signs"},
			{"name initial-cluster* force-new-cluster discovery* listen-client-http-urls listen-peer-urls advertise-client-urls " +
				"initial-advertise-peer-urls data-dir wal-dir auto-tls peer-auto-tls config-file", ""},
		}
	}
	for _, row := range rows {
		if among(row[0], name) {
			return row[1], true
		}
	}
	return "", false
}

// fixedFlag is one that may have no other value than Eyewall's, since other hosts or stored data rest on it.
type fixedFlag struct{ name, value, wayOut string }

func fixedFlags(program string) []fixedFlag {
	port := func(n int) fixedFlag {
		return fixedFlag{"secure-port", strconv.Itoa(n), "and Eyewall's listens on " + strconv.Itoa(n) + "; move it to that port first"}
	}
	switch program {
	case bundle.APIServer:
		return []fixedFlag{port(bundle.APIServerPort), {"etcd-prefix", "/registry",
			"and Eyewall's keeps its objects under /registry; such a cluster cannot be adopted, so move its workloads to a new one"}}
	case bundle.ControllerManager:
		return []fixedFlag{port(bundle.ControllerManagerPort)}
	case bundle.Scheduler:
		return []fixedFlag{port(bundle.SchedulerPort)}
	default:
		return []fixedFlag{
			{"wal-dir", bundle.EtcdLogDir, "and Eyewall's keeps its log in " + bundle.EtcdLogDir + "; stop one member at a time, and move it there"},
			{"config-file", "", "which hides its settings; give them as flags first"},
			{"force-new-cluster", "false", "which drops the other members at each start; remove the flag"},
		}
	}
}

const nodeRestriction = "a kubelet may change only its own Node and pods, and not the labels that are reserved for administrators"

// flagDefault is a flag that Eyewall sets, and that a cluster may lack. The file either gives it Kubernetes' own
// default, which keeps what kept says, or leaves it, which makes a change.
type flagDefault struct{ upstream, kept, change string }

func defaultOf(program, name string) (flagDefault, bool) {
	d, known := map[string]flagDefault{
		"anonymous-auth":           {upstream: "true", kept: "callers with no credentials are admitted, such as a load balancer's health checks"},
		"profiling":                {upstream: "true", kept: "/debug/pprof is served"},
		"service-account-jwks-uri": {kept: "the discovery document names each apiserver's own address for the keys"},
		"allow-privileged":         {upstream: "false", kept: "privileged containers are refused"},
		"authorization-mode":       {upstream: "AlwaysAllow", kept: "every caller may do anything"},
		"allocate-node-cidrs":      {upstream: "false", kept: "Nodes get no pod range from Kubernetes"},

		"enable-bootstrap-token-auth":             {change: "new kubelets start from a token"},
		"use-service-account-credentials":         {change: "each controller has the rights of its own account"},
		"controllers":                             {change: "expired bootstrap tokens are deleted"},
		"shutdown-delay-duration":                 {change: "it fails /readyz for that long before it stops"},
		"shutdown-watch-termination-grace-period": {change: "watches end within that time when it stops"},
		"kube-api-qps":                            {change: "it works faster, above all after a failover"},
		"leader-elect-retry-period":               {change: "another takes over sooner"},
	}[name]
	if name == "bind-address" && program != bundle.APIServer {
		return flagDefault{upstream: "0.0.0.0", kept: "metrics are served on all addresses"}, true
	}
	return d, known
}

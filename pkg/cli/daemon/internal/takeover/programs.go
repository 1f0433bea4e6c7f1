package takeover

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/render"
)

// target renders the config so far, for its flags alone. Only the encryption key has a bearing on those.
func (t *translator) target() *render.Target {
	key, inherited := t.plan.Keys[keys.Encryption]
	if !inherited {
		key = render.Key{Generation: 1, Secret: make([]byte, 32)}
	}
	token := render.Key{Public: []byte("none"), Secret: []byte("none")}
	return &render.Target{
		Configs: render.Uniform(t.c), Controllers: []render.Node{t.node()},
		Keys: render.Keys{Encryption: render.Keyring{Signer: key, Accepted: []render.Key{key}}, BootstrapToken: render.Keyring{Signer: token}},
	}
}

func (t *translator) node() render.Node {
	n := render.Node{Name: t.self.name(), Pool: config.ControllerPool, Etcd: &render.EtcdMember{Started: true}}
	for _, address := range t.plan.Record.Hosts[n.Name].GetAddresses() {
		n.Addresses = append(n.Addresses, netip.MustParseAddr(address))
	}
	return n
}

// rendered returns the container that the config so far would run on this host.
func (t *translator) rendered(program string) *corev1.Container {
	spec, err := render.Host(t.target(), t.node())
	for _, static := range spec.GetStaticPods() {
		var pod corev1.Pod
		if static.GetName() == program && yaml.Unmarshal(static.GetManifest(), &pod) == nil {
			return mainContainer(&pod, program)
		}
	}
	t.obstaclef("the control plane cannot be rendered (%v); undo the changes that were made to its manifests by hand", err)
	return &corev1.Container{}
}

func (t *translator) takePrograms() {
	t.takeAPIServerFields()
	t.takeSigningDuration()
	t.takeMetricsAddress()
	for _, program := range programs() {
		if pod := t.f.Programs[program]; pod != nil {
			t.takeProgram(program, pod)
		}
	}
	t.changef("control plane: each program runs as a user of its own, not root, with a read-only root, and with Eyewall's " +
		"securityContext, priority, labels and probes; its pod is ready once it runs, and nodelet checks its health")
	t.changef("certificates: Eyewall issues and renews those of the control plane, from the cluster's CAs; " +
		"the old tool's files are set aside at the end, so copy its admin kubeconfig first, or use `ctl kubeconfig`")
}

func (t *translator) takeProgram(program string, pod *corev1.Pod) {
	extras, section := t.extras(program)
	old, ours := t.flags(program), t.rendered(program)
	carried := t.carriedFlags(program, old, flagsOf(ours))
	files := t.newCarrier(program, pod)
	files.replace(old.without(carried.names()...))
	extras.ExtraArgs = files.carryFlags(carried).strings()
	t.takeEnv(program, files)
	extras.Resources = t.takeResources(mainContainer(pod, program).Resources, ours.Resources.Requests)
	t.takePod(program, pod, files.finish())

	// Some defaults give way to a carried flag, so only a second look tells which are left.
	var added []string
	for _, arg := range flagsOf(t.rendered(program)).without(old.names()...) {
		switch d, known := defaultOf(program, arg.name); {
		case arg.name == "enable-admission-plugins":
			t.changef("%s: gains %s: %s", program, arg, nodeRestriction)
		case known && d.change != "":
			t.wiref("%s: gains %s: %s", program, arg, d.change)
		case known && d.upstream != arg.value:
			extras.ExtraArgs = append(extras.ExtraArgs, flag{arg.name, d.upstream}.String())
			t.comments[section+".extraArgs."+flag{arg.name, d.upstream}.String()] = "As today: " + d.kept + "."
			t.keptf("%s: %s (--%s)", program, d.kept, arg.name)
		case !known:
			added = append(added, arg.name)
		}
	}
	if len(added) > 0 {
		t.wiref("%s: gains %s", program, dashed(added))
	}
}

// carriedFlags returns those that the file must give, and accounts for the rest.
func (t *translator) carriedFlags(program string, old, ours flags) (carried flags) {
	var credentials, dropped []string
	for _, name := range old.names() {
		values := old.values(name)
		text, owned := ownedFlag(program, name)
		switch {
		case isCredential(program, name):
			credentials = append(credentials, name)
		case slices.Equal(values, ours.values(name)) || sameMeaning(name, values, ours):
		case name == "bind-address" && !owned:
			carried = append(carried, t.bindAddress(program, old.value(name))...)
		case name == "kubelet-preferred-address-types" && !strings.HasPrefix(values[0], "InternalIP"):
			t.changef("%s: --%s starts with InternalIP, since kubelets' certificates have only addresses", program, name)
		case owned && text == "":
			dropped = append(dropped, name)
		case owned:
			t.changef("%s: --%s %s", program, name, strings.ReplaceAll(text, "VALUE", ours.value(name)))
		default:
			for _, value := range values {
				carried = append(carried, flag{name, value})
			}
		}
	}
	if len(credentials) > 0 {
		t.wiref("%s: has credentials from Eyewall, for %s", program, dashed(credentials))
	}
	if len(dropped) > 0 {
		t.wiref("%s: Eyewall sets, or has no need of, %s", program, dashed(dropped))
	}
	if plugins := "enable-admission-plugins"; carried.has(plugins) && !slices.Contains(carried.items(plugins), "NodeRestriction") {
		t.changef("%s: --%s gains NodeRestriction: %s", program, plugins, nodeRestriction)
	}
	return carried
}

// sameMeaning covers the settings that Eyewall spells in another way.
func sameMeaning(name string, values []string, ours flags) bool {
	value := values[len(values)-1]
	switch name {
	case "watch-progress-notify-interval", "experimental-watch-progress-notify-interval":
		return value == cmp.Or(ours.value("watch-progress-notify-interval"), ours.value("experimental-watch-progress-notify-interval"))
	case "cluster-signing-duration":
		old, err := time.ParseDuration(value)
		return err == nil && old.String() == ours.value(name)
	}
	return false
}

// bindAddress widens a manager's address of one host, which the file could not give the others, and which health checks do not call.
func (t *translator) bindAddress(program, address string) flags {
	if addr, err := netip.ParseAddr(address); err == nil && !addr.IsUnspecified() {
		address = "0.0.0.0"
		t.changef("%s: --bind-address is 0.0.0.0, which covers each controller's address, and loopback for health checks", program)
	}
	return flags{{"bind-address", address}}
}

func (t *translator) takeAPIServerFields() {
	a, args := &t.c.APIServer, t.flags(bundle.APIServer)
	if a.Aggregation = args.has("requestheader-client-ca-file"); a.Aggregation {
		t.keptf("the aggregation layer stays on, for metrics-server and its like")
	}
	if issuers := args.values("service-account-issuer"); len(issuers) > 0 {
		a.ServiceAccountIssuer = issuers[0]
	}
}

func (t *translator) takeSigningDuration() {
	lifetime, err := time.ParseDuration(t.flags(bundle.ControllerManager).value("cluster-signing-duration"))
	if err != nil {
		lifetime = 365 * 24 * time.Hour // The controller manager's default.
	}
	if usual := t.c.Certificates.KubeletLifetime; config.Duration(lifetime) != usual {
		t.c.Certificates.KubeletLifetime = config.Duration(lifetime)
		t.comments["certificates.kubeletLifetime"] = "As today. Eyewall's default is " + usual.String() + "."
		t.keptf("certificates that Kubernetes signs, such as kubelets', last %s, and not %s", config.Duration(lifetime), usual)
	}
}

// takeMetricsAddress keeps the first address at which other hosts can scrape etcd.
func (t *translator) takeMetricsAddress() {
	for _, text := range t.flags(bundle.Etcd).items("listen-metrics-urls") {
		switch u, err := url.Parse(text); {
		case err != nil || u.Scheme != "http" || t.c.Etcd.MetricsAddress != "":
		case among("0.0.0.0 ::", u.Hostname()):
			t.c.Etcd.MetricsAddress = u.Host
		case t.self.has(u.Hostname()):
			t.c.Etcd.MetricsAddress = config.NodeAddress + ":" + u.Port()
		}
	}
}

// takeEnv carries the variables that have a plain value.
func (t *translator) takeEnv(program string, files *carrier) {
	extras, _ := t.extras(program)
	for _, env := range mainContainer(t.f.Programs[program], program).Env {
		_, owned := ownedFlag(program, etcdFlagOf(env.Name))
		switch {
		case env.ValueFrom != nil:
			t.changef("%s: the variable %s goes, since it has no plain value", program, env.Name)
			if slices.ContainsFunc(extras.ExtraArgs, func(arg string) bool { return strings.Contains(arg, "$("+env.Name+")") }) {
				t.obstaclef("%s: a flag uses the variable %s, which has no plain value; write the value in the flag first", program, env.Name)
			}
		case program == bundle.Etcd && (owned || isCredential(program, etcdFlagOf(env.Name))):
			t.obstaclef("etcd: the variable %s holds a setting that is Eyewall's, and that only a flag tells; give it as --%s first",
				env.Name, etcdFlagOf(env.Name))
		default:
			extras.ExtraEnv[env.Name] = files.carryValue("the variable "+env.Name, env.Value)
		}
	}
}

// etcdFlagOf returns the flag that a variable stands for, or "".
func etcdFlagOf(variable string) string {
	if name, ok := strings.CutPrefix(variable, "ETCD_"); ok {
		return strings.ToLower(strings.ReplaceAll(name, "_", "-"))
	}
	return ""
}

// checkPrograms refuses what can be told from this host alone.
func (t *translator) checkPrograms() {
	for _, program := range programs() {
		pod := t.f.Programs[program]
		switch {
		case pod != nil:
			t.checkProgram("", program, pod)
		case program == bundle.Etcd && t.tool.etcdIsUnit: // The tool's reader has said why.
		case program == bundle.Etcd:
			t.obstaclef("etcd is external, and Eyewall runs a member on each controller; add such members to that etcd, " +
				"point the apiservers at them and remove the outer ones, or restore a snapshot into stacked members")
		default:
			t.obstaclef("%s is missing; put it back, from another controller", bundle.ManifestPath(program))
		}
	}
}

// checkProgram refuses what ours could not do alike. on is empty for this host, and else " on NAME".
func (t *translator) checkProgram(on, program string, pod *corev1.Pod) {
	c := mainContainer(pod, program)
	if len(c.Command) > 0 && c.Command[0][strings.LastIndex(c.Command[0], "/")+1:] != program {
		t.obstaclef("%s%s is started through another program, so its flags cannot be read; start its command with %[1]s first", program, on)
		return
	}
	args := flagsOf(c)
	for _, f := range fixedFlags(program) {
		// Neither a port nor a path is a secret.
		if given := args.value(f.name); given != "" && strings.TrimSuffix(given, "/") != f.value {
			t.obstaclef("%s%s has --%s=%s, %s", program, on, f.name, given, f.wayOut)
		}
	}
	if dir := args.value("data-dir"); program == bundle.Etcd && mountsOf(pod, c).onHost(dir) != bundle.EtcdDataDir {
		t.obstaclef("etcd%s does not keep its data in the host's %s, where Eyewall's does; stop one member at a time, "+
			"and move its data or mount its disk there", on, bundle.EtcdDataDir)
	}
	for _, text := range args.items("listen-client-urls") {
		if u, err := url.Parse(text); err == nil && u.Scheme == "https" && u.Port() != strconv.Itoa(bundle.EtcdClientPort) {
			t.obstaclef("etcd%s serves clients on port %s, and Eyewall's only on %d; move them there first", on, u.Port(), bundle.EtcdClientPort)
		}
	}
}

package config

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
)

// extraDir is where a control plane pod sees its extraFiles.
const extraDir = bundle.KubernetesDir + "/extra/"

var (
	extraFilePath = regexp.MustCompile(extraDir + `(\w[\w.-]{0,127})`)
	// pathFlag matches the names of the flags that take a file or a folder.
	pathFlag    = regexp.MustCompile(`(?:file|config|-dir|log-path|-filepath-\w+)$`)
	variableUse = regexp.MustCompile(`\$\$|\$\([A-Za-z_][\w.-]*\)`)
)

func (w *warner) warnOfControlPlane() {
	writers := map[string]string{}
	for _, pod := range w.controlPlane() {
		w.warnOfExtraFiles(pod)
		w.warnOfPaths(pod)
		w.warnOfCommonFlags(pod.path+".extraArgs", pod.ExtraArgs)
		for _, v := range pod.ExtraVolumes {
			if other := writers[v.HostPath]; !v.ReadOnly {
				w.warn(other != "" && other != pod.path,
					"%s.extraVolumes: %s also writes to %s, and a directory is handed to one pod's user; give each a directory of its own",
					pod.path, other, v.HostPath)
				writers[v.HostPath] = pod.path
			}
		}
	}
	w.warnOfAccess()
	w.warnOfAPIServer()
	w.warnOfManager("controllerManager", w.ControllerManager.ExtraArgs)
	w.warnOfManager("scheduler", w.Scheduler.ExtraArgs)
	w.warnOfControllers()
	w.warnOfEtcd()
}

// warnOfExtraFiles matches the files of a pod with what names them.
func (w *warner) warnOfExtraFiles(pod controlPlanePod) {
	given, named := map[string]bool{}, map[string]bool{}
	for _, f := range pod.ExtraFiles {
		given[f.Name] = true
	}
	missing := false
	note := func(place, text string) {
		for _, m := range extraFilePath.FindAllStringSubmatch(text, maxPrinted) {
			named[m[1]] = true
			if !given[m[1]] {
				missing = true
				w.warn(true, "%s.%s names %s, which %[1]s.extraFiles does not give; add the file there, or correct the name", pod.path, place, m[0])
			}
		}
	}
	for name, value := range commandLine(pod.ExtraArgs).all() {
		note("extraArgs: --"+name, value)
	}
	for _, name := range sortedKeys(pod.ExtraEnv) {
		note("extraEnv: "+name, pod.ExtraEnv[name])
	}
	// A file can name another, also by a relative path. One mistyped name is one warning.
	for _, f := range pod.ExtraFiles[:min(len(pod.ExtraFiles), maxPrinted)] {
		w.warn(!missing && !named[f.Name] && len(pod.Patches) == 0 &&
			!slices.ContainsFunc(pod.ExtraFiles, func(other File) bool { return other.Name != f.Name && strings.Contains(other.Content, f.Name) }),
			"%s.extraFiles.%s: no flag, variable or other file names it, so it has no effect; name %s%[2]s in a flag, or remove it",
			pod.path, f.Name, extraDir)
	}
}

// warnOfPaths finds what a flag expects in the pod and nothing puts there. A patch can put anything there.
func (w *warner) warnOfPaths(pod controlPlanePod) {
	if len(pod.Patches) > 0 {
		return
	}
	always := []string{extraDir[:len(extraDir)-1], "/dev", "/proc", "/etc/ssl/certs", "/etc/pki", "/etc/ca-certificates", "/usr/share"}
	program := map[string]string{
		"apiServer": bundle.APIServer, "controllerManager": bundle.ControllerManager, "scheduler": bundle.Scheduler, "etcd": bundle.Etcd,
	}[pod.path]
	always = append(always, bundle.PKIDir+"/"+program)
	for name, value := range commandLine(pod.ExtraArgs[:min(len(pod.ExtraArgs), maxErrors)]).all() {
		for _, use := range variableUse.FindAllString(value, maxPrinted) {
			_, defined := pod.ExtraEnv[strings.Trim(use, "$()")]
			w.warn(use != "$$" && !defined,
				"%s.extraArgs: --%s uses a variable that %[1]s.extraEnv does not have, so it stays as written; add it, or write $$ for a plain $",
				pod.path, name)
		}
		if !strings.HasPrefix(value, "/") || !pathFlag.MatchString(name) || strings.Contains(value, "$(") {
			continue
		}
		mounted, writable := false, within(value, "/dev") || within(value, "/proc")
		for _, v := range pod.ExtraVolumes {
			if within(value, v.MountPath) {
				mounted, writable = true, writable || !v.ReadOnly
			}
		}
		if name == "audit-log-path" {
			w.warn(!writable && !strings.HasPrefix(value, extraDir),
				`%s.extraArgs: --%s is not in a writable volume, so the log cannot be written; add one to %[1]s.extraVolumes, or write "-" for the `+
					"pod's own log", pod.path, name)
			continue
		}
		w.warn(!mounted && !slices.ContainsFunc(always, func(dir string) bool { return within(value, dir) }),
			"%s.extraArgs: --%s names a path that is not mounted in the pod, which does not see the host's files; "+
				"give the file in %[1]s.extraFiles and name it under %[3]s, or add a volume to %[1]s.extraVolumes", pod.path, name, extraDir)
	}
}

// warnOfCommonFlags covers the flags that every program of Kubernetes has.
func (w *warner) warnOfCommonFlags(path string, args commandLine) {
	w.warn(isOldTLS(args.value("tls-min-version")), "%s: --tls-min-version admits TLS below 1.2, which is broken; use VersionTLS12", path)
	w.warn(args.lists("feature-gates", "AllAlpha=true"),
		"%s: --feature-gates turns on every alpha feature, some of which lose data or bar upgrades; name those that you need", path)
}

func isOldTLS(version string) bool { return version == "VersionTLS10" || version == "VersionTLS11" }

func (w *warner) warnOfManager(path string, args commandLine) {
	w.warn(args.is("leader-elect", false),
		"%s.extraArgs: without --leader-elect, those on all controllers act at once and undo each other's work; remove the flag", path)
	lease := args.duration("leader-elect-lease-duration", 15*time.Second)
	renew := args.duration("leader-elect-renew-deadline", 10*time.Second)
	w.warn(renew >= lease,
		"%s.extraArgs: it does not start unless --leader-elect-lease-duration (15s by default) is longer than "+
			"--leader-elect-renew-deadline (10s); set both", path)
	w.warn(renew <= args.duration("leader-elect-retry-period", 500*time.Millisecond)*6/5,
		"%s.extraArgs: it does not start unless --leader-elect-renew-deadline (10s by default) is over 1.2 times --leader-elect-retry-period; "+
			"set both", path)
	w.warn(isOneHostsAddress(args.value("bind-address")),
		"%s.extraArgs: every controller gets this --bind-address, and health checks come over loopback; use 0.0.0.0", path)
	w.warn(args.lists("authorization-always-allow-paths", "*", "/*"),
		"%s.extraArgs: --authorization-always-allow-paths opens every path to anyone who reaches the port; list only those that you need", path)
}

func (w *warner) warnOfControllers() {
	const path = "controllerManager.extraArgs"
	args := commandLine(w.ControllerManager.ExtraArgs)
	w.warn(args.is("allocate-node-cidrs", false) && (w.runs(Flannel) || w.runs(Cilium)),
		"%s: %s takes each node's subnet from --allocate-node-cidrs, so new nodes would get no network; remove the flag",
		path, w.Network.Provider)
	w.warn(args.is("allocate-node-cidrs", true) && w.Network.Provider == Routed,
		"%s: --allocate-node-cidrs would give nodes other subnets than the routed network does; remove the flag", path)
	w.warn(args.is("use-service-account-credentials", false),
		"%s: without --use-service-account-credentials, RBAC denies the controllers their work; remove the flag", path)
	if !args.has("controllers") {
		return
	}
	var off []string
	// Each has a short name and a long one.
	for _, names := range [][2]string{
		{"csrapproving", "certificatesigningrequest-approving"}, {"csrsigning", "certificatesigningrequest-signing"},
		{"daemonset", "daemonset"}, {"deployment", "deployment"}, {"replicaset", "replicaset"}, {"endpointslice", "endpointslice"},
		{"serviceaccount", "serviceaccount"}, {"root-ca-cert-publisher", "root-ca-certificate-publisher"},
	} {
		short, long := names[0], names[1]+"-controller"
		if args.lists("controllers", "-"+short, "-"+long) || !args.lists("controllers", "*", short, long) {
			off = append(off, short)
		}
	}
	w.warn(len(off) > 0, "%s: --controllers leaves out %s, which kubelets or Eyewall's own pods need; start the list with *, and keep those",
		path, strings.Join(off, ", "))
}

func (w *warner) warnOfEtcd() {
	const path = "etcd.extraArgs"
	w.warn(strings.HasSuffix(w.Etcd.MetricsAddress, ":7443"),
		"etcd.metricsAddress: 7443 is controlplane-d's port, unless every controller was given another, so etcd would not start; use %d",
		bundle.EtcdMetricsPort)
	// etcd reads each of its flags from a variable too.
	args, given := commandLine(slices.Clone(w.Etcd.ExtraArgs)), map[string]bool{"watch-progress-notify-interval": true}
	for name := range args.all() {
		given[name] = true
	}
	for _, name := range sortedKeys(w.Etcd.ExtraEnv) {
		if flag, ok := strings.CutPrefix(name, "ETCD_"); ok {
			flag = strings.ToLower(strings.ReplaceAll(flag, "_", "-"))
			w.warn(given[flag], "etcd.extraEnv.%s: etcd does not start with both this and the flag --%s; give the value in %s only",
				name, flag, path)
			args = append(args, "--"+flag+"="+w.Etcd.ExtraEnv[name])
		}
	}
	w.warn(args.is("unsafe-no-fsync", true), "%s: with --unsafe-no-fsync, a power cut loses or corrupts the cluster's data; remove it", path)
	w.warn(args.is("strict-reconfig-check", false),
		"%s: without --strict-reconfig-check, etcd accepts a change of members that costs it its quorum; remove the flag", path)
	w.warn(args.number("election-timeout", 1000) < 5*args.number("heartbeat-interval", 100),
		"%s: etcd does not start unless --election-timeout (1000 by default) is at least 5 times --heartbeat-interval (100); set both", path)
	quota := args.number("quota-backend-bytes", 0)
	w.warn(quota > 0 && quota < 64<<20,
		"%s: --quota-backend-bytes counts bytes, and is so small that etcd will soon refuse every write; the default is 2147483648", path)
	if version := w.EtcdRelease(); version != nil && version.Major() == 3 {
		w.warn(version.Minor() >= 7 && args.hasPrefix("experimental-"),
			"%s: etcd %s has no --experimental- flags, and does not start with one; use its new name, or --feature-gates", path, version)
	}
}

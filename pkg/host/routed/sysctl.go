package routed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"strings"
	"time"
)

const (
	sysctlDir = "/proc/sys/"
	// modprobeTimeout allows for a slow disk at boot, and keeps a hung modprobe from stopping the routes.
	modprobeTimeout = time.Minute
)

// EnableForwarding lets the host route for its pods, as every pod network needs.
func EnableForwarding(ipv6 bool) error { return new(changes).forwarding(ipv6) }

// EnableBridgeFilter passes bridged traffic through netfilter, loading br_netfilter if need be.
// Without it, a pod's reply to a neighbour that called it through a Service is not translated back.
// Sync does this itself; flannel needs it too.
func EnableBridgeFilter(ipv6 bool) error { return new(changes).bridgeFilter(ipv6) }

func (c *changes) forwarding(ipv6 bool) error {
	if err := c.sysctl("net/ipv4/ip_forward", "1"); err != nil || !ipv6 {
		return err
	}
	const conf = "net/ipv6/conf"
	interfaces, err := os.ReadDir(sysctlDir + conf)
	if err != nil {
		return fmt.Errorf("the pod network has IPv6, so enable it on this host: %w", err)
	}
	if readSysctl(conf+"/all/forwarding") == "1" {
		return nil
	}
	// Forwarding drops the routes learnt from router advertisements, unless accept_ra is 2 by then.
	// Interfaces made later are left out: they are the pods', whose advertisements must not count.
	for _, entry := range interfaces {
		name, dir := entry.Name(), path.Join(conf, entry.Name())
		if name == "all" || name == "default" || name == "lo" || name == Bridge {
			continue
		}
		if readSysctl(dir+"/accept_ra") == "1" && readSysctl(dir+"/forwarding") == "0" {
			if err := c.sysctl(dir+"/accept_ra", "2"); err != nil {
				return err
			}
		}
	}
	return c.sysctl(conf+"/all/forwarding", "1")
}

func (c *changes) bridgeFilter(ipv6 bool) error {
	const v4, v6 = "net/bridge/bridge-nf-call-iptables", "net/bridge/bridge-nf-call-ip6tables"
	if readSysctl(v4) == "" {
		ctx, cancel := context.WithTimeout(context.Background(), modprobeTimeout)
		defer cancel()
		if out, err := exec.CommandContext(ctx, "modprobe", "br_netfilter").CombinedOutput(); err != nil {
			return fmt.Errorf("load br_netfilter, without which Services fail between pods on this host; install the kernel's modules: %w %s",
				err, strings.TrimSpace(string(out)))
		}
		c.note("loaded the module br_netfilter")
	}
	if err := c.sysctl(v4, "1"); err != nil || !ipv6 {
		return err
	}
	return c.sysctl(v6, "1")
}

// sysctl writes only a value that differs, so that a read-only /proc/sys that is right will do.
func (c *changes) sysctl(key, value string) error {
	if readSysctl(key) == value {
		return nil
	}
	name := strings.ReplaceAll(key, "/", ".")
	if err := os.WriteFile(sysctlDir+key, []byte(value), 0o600); err != nil {
		return fmt.Errorf("set the sysctl %s to %s: %w", name, value, err)
	}
	c.note("set %s to %s", name, value)
	return nil
}

// readSysctl returns nothing for a key that the kernel lacks.
func readSysctl(key string) string {
	value, _ := os.ReadFile(sysctlDir + key)
	return strings.TrimSpace(string(value))
}

package integration

import (
	"crypto/tls"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func TestCommandsThatReport(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile("nodePools: [{name: gpu}]"))
	w1 := c.Worker(t, "w1", "--pool", "gpu")
	c.Converge(t, 2)

	t.Run("status has the fields that scripts read", func(t *testing.T) {
		type controller struct {
			Name             string
			Voter, Reachable bool
		}
		status := decode[struct {
			Name, Leader string
			Revision     int
			Converged    bool
			Controllers  []controller
		}](t, c.Ctl("status", "-o", "json"))
		if status.Name != "loopback" || status.Leader != "c1" || status.Revision != 1 || !status.Converged ||
			!slices.Equal(status.Controllers, []controller{{"c1", true, true}}) {
			t.Errorf("the status is %+v", status)
		}
		c.Ctl("status").OK(t).Prints(t, "loopback", "c1 (leader)", "2 enrolled")
	})

	t.Run("every report has three formats", func(t *testing.T) {
		for _, command := range []string{
			"status", "version", "node list", "node describe w1", "join-token list", "component list", "config get",
		} {
			args := strings.Fields(command)
			if table := c.Ctl(args...).OK(t); table.Stdout == "" || table.Stderr != "" {
				t.Errorf("want a result on stdout alone: %s", table)
			}
			decode[any](t, c.Ctl(append(args, "-o", "json")...))
			var value any
			check(t, yaml.Unmarshal([]byte(c.Ctl(append(args, "-o", "yaml")...).OK(t).Stdout), &value))
			if _, text := value.(string); text || value == nil {
				t.Errorf("%s -o yaml gives %v", command, value)
			}
		}
	})

	t.Run("nodes are listed and described", func(t *testing.T) {
		c.Ctl("node", "list").OK(t).Prints(t, "c1", "controller", c1.Address, "w1", "gpu", w1.Address)
		c.Ctl("node", "describe", "c1").OK(t).Prints(t, "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
		c.Ctl("node", "describe", "w1").OK(t).Prints(t, "not-ready", "Kubernetes does not answer", "Kernel:", "Memory:")
		c.Ctl("node", "describe", "nobody").Fails(t, "nobody")
	})

	t.Run("version names both programs", func(t *testing.T) {
		release := strings.TrimPrefix(c1.RunControlPlane("version").OK(t).Stdout, "controlplane-d ")
		c.Ctl("version").OK(t).Prints(t, "ctl "+release, "controlplane-d "+release)
		w1.RunNodelet("version").OK(t).Prints(t, "nodelet "+release)
	})

	t.Run("join tokens have their defaults", func(t *testing.T) {
		for _, test := range []struct {
			flags string
			ttl   time.Duration
			uses  int
		}{
			{"--role worker", 24 * time.Hour, 0},
			{"--role controller", time.Hour, 1},
			{"--role controller --uses 2 --ttl 2d", 48 * time.Hour, 2},
			{"--role worker --ttl never", 0, 0},
		} {
			result := c.Ctl(strings.Fields("join-token create "+test.flags)...).OK(t).Says(t, "join --server "+c1.Server())
			if len(strings.Fields(result.Stdout)) != 1 {
				t.Fatalf("want the token alone: %s", result)
			}
			tokens := listTokens(t, c)
			listed := tokens[slices.IndexFunc(tokens, func(l listedToken) bool { return l.ID == tokenID(result.Stdout) })]
			expires, err := time.Parse(time.RFC3339, listed.ExpireTime)
			if listed.MaxUses != test.uses || (err != nil) != (test.ttl == 0) ||
				err == nil && (time.Until(expires)-test.ttl).Abs() > loopback.Patience {
				t.Errorf("%s gives %+v", test.flags, listed)
			}
			secret := strings.Split(strings.TrimSpace(result.Stdout), ".")[2]
			if strings.Contains(c.Ctl("join-token", "list", "-o", "json").Stdout, secret) {
				t.Error("the list shows a token's secret")
			}
		}
		c.Ctl("join-token", "create", "--role", "worker", "--pool", "nowhere").Fails(t, "nowhere")
		c.Ctl("join-token", "create", "--role", "worker", "--pool", "controller").Fails(t, "controller")
		c.Ctl("join-token", "create", "--role", "admin").Fails(t, "worker or controller")
	})

	t.Run("revoking a token lists the nodes it enrolled", func(t *testing.T) {
		node := &pb.Node{}
		c.Ctl("node", "describe", "w1", "-o", "json").Decode(t, node)
		c.Ctl("join-token", "revoke", node.GetJoinTokenId()).OK(t).Prints(t, "w1")
		c.Ctl("join-token", "revoke", "00000000").Fails(t, "no join token")
		c.Converge(t, 2)
	})

	t.Run("a kubeconfig is asked for by name", func(t *testing.T) {
		if result := c.Ctl("kubeconfig").Fails(t, "admin", "kubelet", "user"); result.Stdout != "" {
			t.Errorf("want no kubeconfig: %s", result)
		}
		for args, ttl := range map[string]time.Duration{"admin": 30 * 24 * time.Hour, "user jo --group dev --ttl 8h": 8 * time.Hour} {
			config := c.Kubeconfig(t, strings.Fields(args)...)
			pair, err := tls.X509KeyPair(config.CertData, config.KeyData)
			check(t, err)
			if config.Host != "https://"+c1.Address+":6443" || (time.Until(pair.Leaf.NotAfter)-ttl).Abs() > loopback.Patience {
				t.Errorf("%s names %s and lasts until %s", args, config.Host, pair.Leaf.NotAfter)
			}
		}
		set(c, "apiServer.hosts=[k8s.example.com, other.example.com]", "apiServer.externalPort=443").OK(t)
		for _, which := range []string{"admin", "kubelet"} {
			c.Ctl("kubeconfig", which).OK(t).Prints(t, "server: https://k8s.example.com:443")
		}
	})

	t.Run("a wait that times out names what is missing", func(t *testing.T) {
		timesOut(t, c, wait("--for", "api"), "timed out", "kube-apiserver on c1", "connection refused")
	})
}

func TestCredentialsAreLookedUpInOrder(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile(""))
	good, bad := c.Credentials, c.File(t, "bad.yaml", "not credentials")
	home := func(name, credentials string) string {
		c.File(t, filepath.Join(name, ".config/eyewall/config.yaml"), expect.File(t, credentials))
		return "HOME=" + filepath.Join(c.Dir, name)
	}
	goodHome, badHome := home("good-home", good), home("bad-home", bad)
	status := func(env []string, flags ...string) loopback.Result {
		return c.Run(loopback.Command{Program: "ctl", Args: append([]string{"status"}, flags...), Env: env})
	}

	status([]string{badHome, "EYEWALL_CONFIG=" + bad}, "--config", good).OK(t)
	status([]string{goodHome, "EYEWALL_CONFIG=" + good}, "--config", bad).Fails(t, bad)
	status([]string{badHome, "EYEWALL_CONFIG=" + good}).OK(t)
	status([]string{goodHome, "EYEWALL_CONFIG=" + bad}).Fails(t, bad)
	status([]string{goodHome, "EYEWALL_CONFIG=" + c.Dir + "/missing.yaml"}).Fails(t, "missing.yaml")
	status([]string{goodHome, "EYEWALL_CONFIG="}).OK(t)
	status([]string{badHome, "EYEWALL_CONFIG="}).Fails(t, "bad-home")

	moved := c.File(t, "moved.yaml", strings.ReplaceAll(expect.File(t, good), c1.Server(), c.Address(200)+":7443"))
	status(nil, "--config", moved, "--server", c1.Server()).OK(t)
	status([]string{"HTTPS_PROXY=http://" + c.Address(200) + ":3128"}).OK(t)

	status(nil, "--config", c.File(t, "a.yaml", c.Ctl("config", "init").OK(t).Stdout)).Fails(t, "this is a cluster file")
	status(nil, "--config", c.File(t, "b.yaml", loopback.ClusterFile(""))).Fails(t, "this is a cluster file")
	status(nil, "--config", c.File(t, "c.yaml", c.Ctl("kubeconfig", "admin").OK(t).Stdout)).Fails(t, "this is a kubeconfig")
	c.Ctl("config", "validate", "-f", good).Fails(t, "credentials")
	status(nil, "--config", c1.Path(nodeletIdentity)).Fails(t, "node")
}

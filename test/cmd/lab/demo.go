package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/test/lab"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

const (
	demoName = "demo"
	greeting = "hello-from-w1"
	// patience bounds waits that take a second or two on an idle machine.
	patience = time.Minute
)

// workload is a Service backed by a pod on one worker, and a pod on the other to call it from.
const workload = `apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: v1
kind: Pod
metadata: {name: web, labels: {app: web}}
spec:
  nodeName: w1
  containers: [{name: web, image: "` + lab.ProbeImage + `", args: [serve, ":8080", ` + greeting + `]}]
---
apiVersion: v1
kind: Pod
metadata: {name: client}
spec:
  nodeName: w2
  containers: [{name: client, image: "` + lab.ProbeImage + `", args: [sleep]}]
`

// demo replaces the named lab with a new cluster, and leaves that running if it works.
func demo(ctx context.Context, name, binDir string) error {
	begin := time.Now()
	if err := lab.Remove(name); err != nil {
		return err
	}
	version := tools.KubernetesVersion()
	file, err := lab.ClusterFile(name, version)
	if err != nil {
		return err
	}
	fmt.Printf("# The cluster file. Its kubelet and kube-proxy settings fit it to the lab.\n$ cat cluster.yaml\n%s", file)
	fmt.Print("\n# The lab has no way out, so it builds these images from local programs.\n$ ctl images -f cluster.yaml\n")
	images, err := lab.ImagesFor(ctx, binDir, file)
	if err != nil {
		return err
	}
	fmt.Println(strings.Join(images, "\n"))
	l, err := lab.New(ctx, lab.Options{Name: name, KubernetesVersion: version, BinDir: binDir, Images: images, QuickContainerd: true})
	if err != nil {
		return err
	}

	if err = perform(ctx, l, string(file)); err == nil {
		err = l.Keep()
	}
	if err != nil {
		return errors.Join(err, abandon(l))
	}
	printHints(name, time.Since(begin))
	return nil
}

func perform(ctx context.Context, l *lab.Lab, clusterFile string) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	t := &transcript{ctx: ctx, fail: fail}

	t.heading(fmt.Sprintf("Three hosts, each with its own containerd (cgroup v%d)", l.CgroupVersion()))
	var hosts []*lab.Host
	for _, host := range []struct {
		name   string
		number int
	}{{"c1", 11}, {"w1", 21}, {"w2", 22}} {
		h, err := l.AddHost(ctx, host.name, host.number)
		if err != nil {
			return err
		}
		fmt.Println(h.Name, h.IPv4, h.IPv6)
		hosts = append(hosts, h)
	}
	createCluster(t, hosts[0], hosts[1:], clusterFile)
	prove(t, hosts[0])
	return context.Cause(ctx)
}

func createCluster(t *transcript, controller *lab.Host, workers []*lab.Host, clusterFile string) {
	server := netip.AddrPortFrom(controller.IPv4, 7443).String()

	t.heading("Create the cluster on the controller")
	t.write(controller, "/root/cluster.yaml", clusterFile)
	t.run(controller, "controlplane-d init -f /root/cluster.yaml")
	t.start(controller, "controlplane-d run")
	t.start(controller, "nodelet run")
	retry(t, func() error {
		conn, err := controller.DialContext(t.ctx, "tcp", server)
		if err != nil {
			return fmt.Errorf("wait for controlplane-d to listen: %w", err)
		}
		return conn.Close()
	})
	t.token = strings.TrimSpace(t.capture(controller, "TOKEN=$(%s)", "ctl join-token create --role worker"))

	t.heading("Join the workers")
	for _, worker := range workers {
		t.run(worker, "nodelet join --server "+server+" --token $TOKEN")
		t.start(worker, "nodelet run")
	}

	t.heading("Wait for Kubernetes")
	t.run(controller, fmt.Sprintf("ctl wait --nodes %d", 1+len(workers)))
	t.run(controller, "mkdir /root/.kube")
	t.write(controller, "/root/.kube/config", t.capture(controller, "%s >/root/.kube/config", "ctl kubeconfig admin"))
	t.run(controller, "kubectl get nodes")
}

func prove(t *transcript, controller *lab.Host) {
	t.heading("A pod on w2 calls, by name, a Service backed by a pod on w1")
	t.write(controller, "/root/web.yaml", workload)
	// Pods are refused until the controller manager has made their service account.
	t.run(controller, "kubectl wait --for=create serviceaccount/default --timeout="+patience.String())
	t.run(controller, "kubectl apply -f /root/web.yaml")
	t.run(controller, "kubectl wait --for=condition=Ready pod/web pod/client --timeout="+patience.String())

	// kube-proxy learns of the endpoint a moment after the pod is ready.
	const call = "kubectl exec client -- probe get http://web"
	t.show(controller, call)
	retry(t, func() error {
		name, args := t.words(call)
		answer, err := controller.Run(t.ctx, name, args...)
		if err != nil {
			return err
		}
		if !strings.HasPrefix(answer, greeting) {
			return fmt.Errorf("the Service answered %q, not %q", answer, greeting)
		}
		fmt.Print(answer)
		return nil
	})
	t.run(controller, "kubectl logs web")
}

// retry calls try until it succeeds, and fails with its last error when patience runs out.
func retry(t *transcript, try func() error) {
	for deadline := time.Now().Add(patience); t.ok(); time.Sleep(200 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			t.check(err)
			return
		}
	}
}

// abandon removes a lab whose demo failed, and keeps its logs.
func abandon(l *lab.Lab) error {
	dir, err := l.KeepLogs()
	if dir != "" {
		fmt.Fprintf(os.Stderr, "\nThe demo did not finish. Removing the lab; its hosts' logs are in %s\n", dir)
	}
	return errors.Join(err, l.Close())
}

func printHints(name string, took time.Duration) {
	self, option, down := os.Args[0], "", "make demo-down"
	if os.Getenv("SUDO_USER") != "" {
		self = "sudo " + self
	}
	if name != demoName {
		option = " -name " + name
		down = self + " down" + option
	}
	fmt.Printf(`
The cluster works, after %s, and is still running. Its network is closed, so commands run on its hosts:

  %[2]s c1 ctl status
  %[2]s c1 kubectl get pods --all-namespaces
  %[2]s w1 nodelet status
  %[2]s c1 bash

To remove it: %s
`, took.Round(time.Second), self+" exec"+option, down)
}

package rehearsal

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	ownDir   = "/etc/own"
	usersDir = "/srv/users"
)

// processes runs the real programs with no container, and points their arguments at the sources of their mounts.
type processes struct {
	root, bin string
	runs      atomic.Int32
	// instead, if set, takes the place of a run.
	instead func(context.Context, cri.Guest) (cri.GuestExit, error)
}

func (p *processes) RunGuest(ctx context.Context, guest cri.Guest) (cri.GuestExit, error) {
	if p.runs.Add(1); p.instead != nil {
		return p.instead(ctx, guest)
	}
	args := guest.Config.GetCommand()
	for _, m := range guest.Config.GetMounts() {
		for i := range args {
			args[i] = strings.Replace(args[i], "="+m.GetContainerPath(), "="+filepath.Join(p.root, m.GetHostPath()), 1)
		}
	}
	command := exec.CommandContext(ctx, filepath.Join(p.bin, args[0]), args[1:]...)
	output, _ := command.CombinedOutput()
	exit := cri.GuestExit{Code: command.ProcessState.ExitCode()}
	for line := range strings.Lines(string(output)) {
		if line = guest.Hide(strings.TrimSpace(line)); line != "" && !strings.HasPrefix(exit.Cause, "flag provided") {
			exit.Cause = line
		}
	}
	return exit, ctx.Err()
}

func (*processes) RemoveGuests(context.Context) error { return nil }

// tool returns the directory of the pinned programs that match a pattern, which `make test` fetches.
func tool(t *testing.T, pattern string) string {
	cache := cmp.Or(os.Getenv("EYEWALL_CACHE"), filepath.Join(testca.Must(os.UserCacheDir()), "eyewall"))
	found := testca.Must(filepath.Glob(filepath.Join(cache, pattern)))
	if len(found) == 0 {
		stop := t.Skip
		if os.Getenv("MAKELEVEL") != "" {
			stop = t.Fatal
		}
		stop("no " + pattern + "; `go run ./test/cmd/tools etcd kubernetes` gets it")
	}
	return filepath.Dir(found[len(found)-1])
}

// setting is what a user adds to a pod.
type setting struct {
	args  []string
	file  string
	patch func(*corev1.Pod)
}

// site is a host on which one pod runs.
type site struct {
	processes
	name   string
	keys   []*pb.File
	log    strings.Builder
	change Change
}

func newSite(t *testing.T, name string) *site {
	leaf := testca.New(t).Credentials(identity.Admin, "test")
	signer := testca.Must(x509.MarshalECPrivateKey(testca.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))))
	s := &site{processes: processes{root: t.TempDir()}, name: name, keys: []*pb.File{
		ownFile("server.pem", leaf.Certificate+leaf.Key),
		ownFile("signer.pem", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: signer}))),
	}}
	s.change = Change{Before: s.bundle(setting{}), Healthy: []string{name}, Limit: 2 * time.Minute}
	for _, dir := range []string{ownDir, usersDir} {
		testca.Must(0, os.MkdirAll(s.root+dir, 0o700))
	}
	for _, file := range s.keys {
		testca.Must(0, os.WriteFile(s.root+file.GetPath(), file.GetContent(), 0o600))
	}
	return s
}

func ownFile(name, content string) *pb.File {
	return &pb.File{Path: ownDir + "/" + name, Content: []byte(content), Mode: 0o600, Owner: uint32(os.Getuid())}
}

func (s *site) bundle(with setting) Bundle {
	command := map[string]string{
		bundle.Etcd: "--data-dir=/var/lib/etcd",
		bundle.APIServer: "--etcd-servers=http://127.0.0.1:1 --advertise-address=192.0.2.1 --service-cluster-ip-range=10.3.0.0/16 " +
			"--tls-cert-file=/etc/own/server.pem --tls-private-key-file=/etc/own/server.pem --service-account-issuer=test " +
			"--service-account-key-file=/etc/own/signer.pem --service-account-signing-key-file=/etc/own/signer.pem",
	}[s.name]
	volume := func(name, path string) corev1.Volume {
		return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			HostPath: &corev1.HostPathVolumeSource{Path: path, Type: ptr.To(corev1.HostPathDirectory)},
		}}
	}
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		HostNetwork: true, Volumes: []corev1.Volume{volume("own", ownDir), volume("users", usersDir)},
		Containers: []corev1.Container{{
			Name: s.name, Command: append(strings.Fields(s.name+" "+command), with.args...),
			Env:          []corev1.EnvVar{{Name: "AGE", Value: "7"}, {Name: "PASSWORD", Value: "hunter2-$(AGE)"}},
			VolumeMounts: []corev1.VolumeMount{{Name: "own", MountPath: ownDir, ReadOnly: true}, {Name: "users", MountPath: usersDir}},
		}},
	}}
	if with.patch != nil {
		with.patch(pod)
	}
	manifest := testca.Must(json.Marshal(pod))
	spec := &pb.Spec{
		Directories: []*pb.Directory{{Path: ownDir, Mode: 0o700, Owner: uint32(os.Getuid()), Mounted: true}},
		StaticPods:  []*pb.StaticPod{{Name: s.name, Manifest: manifest, Hash: string(manifest) + with.file, Probe: &pb.Endpoint{}}},
	}
	if with.file != "" {
		spec.Files = []*pb.File{ownFile("file", with.file)}
	}
	return Bundle{Spec: spec, Certificates: s.keys}
}

// try returns the refusal of a change, or else what was logged. The host's files must be as they were.
func (s *site) try(t *testing.T, with setting) string {
	t.Helper()
	s.change.Next = s.bundle(with)
	host := &Host{Root: s.root, Log: slog.New(slog.NewTextHandler(&s.log, nil))}
	err := host.Try(t.Context(), s, s.change)
	for dir, want := range map[string]int{stageDir: 0, usersDir: 0, ownDir: len(s.keys)} {
		if found, _ := os.ReadDir(s.root + dir); len(found) != want {
			t.Errorf("%s holds %v", dir, found)
		}
	}
	if err != nil {
		return fmt.Sprint("refused: ", err)
	}
	return s.log.String()
}

func expect(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}

package takeover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/etcd"
)

// maxFileSize is the most that a cluster file takes of one extra file.
const maxFileSize = 1 << 20

// programs are those of a control plane, in the order of a cluster file.
func programs() []string {
	return []string{bundle.APIServer, bundle.ControllerManager, bundle.Scheduler, bundle.Etcd}
}

// Gather reads the cluster of which this host is a controller. What it cannot read becomes an obstacle, so that
// all of them are told at once. It fails only if this is no controller.
func Gather(ctx context.Context, o Options) (*Facts, error) {
	t, err := toolNamed(o.Tool)
	if err != nil {
		return nil, err
	}
	f := &Facts{Tool: o.Tool, Now: time.Now(), Programs: map[string]*corev1.Pod{}, Files: map[string]File{}}
	if err := readManifests(o, f); err != nil {
		return nil, err
	}
	t.readHost(o, f)
	for _, program := range programs() {
		if pod := f.Programs[program]; pod != nil {
			readNamedFiles(o, f, pod, mainContainer(pod, program))
		}
	}
	readKubernetes(ctx, o, t, f)
	if f.Programs[bundle.Etcd] != nil {
		readEtcd(ctx, f)
	}
	return f, ctx.Err()
}

func readManifests(o Options, f *Facts) error {
	entries, err := os.ReadDir(o.onHost(bundle.ManifestDir))
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run this as root", err)
	}
	for _, entry := range entries {
		// The kubelet takes every file that is not hidden, whatever its name ends in.
		if strings.HasPrefix(entry.Name(), ".") || entry.IsDir() {
			continue
		}
		file := bundle.ManifestDir + "/" + entry.Name()
		data, err := o.readFile(file)
		if errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("%w; run this as root", err)
		}
		pod := &corev1.Pod{}
		if err != nil || yaml.Unmarshal(data, pod) != nil || len(pod.Spec.Containers) == 0 {
			f.obstaclef("%s is no pod's manifest; mend it, or move it out of that folder", file)
			continue
		}
		switch usual := bundle.ManifestPath(pod.Name); {
		case !slices.Contains(programs(), pod.Name):
		case pod.Annotations[bundle.SpecHashAnnotation] != "":
			return errors.New("this host's control plane is Eyewall's already, so there is nothing to adopt; `ctl status` shows the cluster")
		case file == usual:
			f.Programs[pod.Name] = pod
		default:
			f.obstaclef("%s also describes the pod %s, and the kubelet would run it in place of Eyewall's; keep only %s in that folder",
				file, pod.Name, usual)
		}
	}
	if f.Programs[bundle.APIServer] == nil {
		return errors.New(strings.Join(append(f.Obstacles, fmt.Sprintf("%s holds no apiserver; run this on a controller of the %s cluster",
			bundle.ManifestPath(bundle.APIServer), o.Tool)), "\n"))
	}
	return nil
}

// readNamedFiles reads what a program's flags and variables name, and what those files name in turn.
func readNamedFiles(o Options, f *Facts, pod *corev1.Pod, c *corev1.Container) {
	all, followed := mountsOf(pod, c), map[string]bool{}
	var follow func(p string)
	follow = func(p string) {
		if host := all.onHost(p); host != "" && !followed[p] {
			followed[p] = true
			for _, ref := range referencesIn(f.read(o, host), path.Dir(p)) {
				follow(ref.path)
			}
		}
	}
	var values []string
	for _, arg := range flagsOf(c).without(strings.Fields(outputFlags)...) {
		values = append(values, arg.value)
	}
	for _, env := range c.Env {
		values = append(values, env.Value)
	}
	for _, p := range pathsIn(strings.Join(values, ",")) {
		follow(p)
	}
	for _, m := range all {
		if m.hostPath != "" {
			f.read(o, m.hostPath)
		}
	}
}

// read adds one of this host's files to the facts, and returns its content. Of a large file it reads enough to tell that it is.
func (f *Facts) read(o Options, hostPath string) []byte {
	info, err := os.Stat(o.onHost(hostPath))
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		return nil // The text may only look like a path.
	}
	var file File
	if err == nil {
		file, err = readOpened(o.onHost(hostPath), info.Mode())
	}
	if err != nil {
		f.obstaclef("%v; run this as root", err)
		return nil
	}
	f.Files[hostPath] = file
	return file.Content
}

func readOpened(name string, mode fs.FileMode) (File, error) {
	file := File{Mode: mode}
	if !mode.IsRegular() && !mode.IsDir() {
		return file, nil
	}
	opened, err := os.Open(name)
	if err != nil {
		return file, err
	}
	defer opened.Close()
	if mode.IsDir() {
		_, err := opened.Readdirnames(1)
		file.Empty = errors.Is(err, io.EOF)
		return file, nil
	}
	file.Content, err = io.ReadAll(io.LimitReader(opened, maxFileSize+1))
	return file, err
}

// flags returns those of one of this host's programs, or none if it lacks the program.
func (f *Facts) flags(program string) flags {
	if pod := f.Programs[program]; pod != nil {
		return flagsOf(mainContainer(pod, program))
	}
	return nil
}

// onHost returns where a path that one of this host's programs sees lies on the host, or "".
func (f *Facts) onHost(program, p string) string {
	if pod := f.Programs[program]; pod != nil {
		return mountsOf(pod, mainContainer(pod, program)).onHost(p)
	}
	return ""
}

// named returns the content of the file that a flag names, or nil.
func (f *Facts) named(program, name string) []byte {
	return f.Files[f.onHost(program, f.flags(program).value(name))].Content
}

// readEtcd calls etcd as this host's apiserver does.
func readEtcd(ctx context.Context, f *Facts) {
	trusted := f.named(bundle.APIServer, "etcd-cafile")
	pair := slices.Concat(f.named(bundle.APIServer, "etcd-certfile"), []byte("\n"), f.named(bundle.APIServer, "etcd-keyfile"))
	var members []etcd.Member
	client, err := etcd.Dial(f.flags(bundle.APIServer).items("etcd-servers"), trusted, pair)
	if err == nil {
		defer client.Close()
		members, err = client.Members(ctx)
	}
	if err != nil {
		f.obstaclef("etcd could not be read with the apiserver's certificate (%v); bring it back to health first", err)
		return
	}
	for _, member := range members {
		f.Members = append(f.Members, readMember(ctx, member, trusted, pair))
	}
}

// readMember leaves out what fails, which Translate then names.
func readMember(ctx context.Context, member etcd.Member, trusted, pair []byte) Member {
	m := Member{Member: member}
	peer, err := url.Parse(member.PeerURL)
	if err != nil {
		return m
	}
	lookup, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupNetIP(lookup, "ip", peer.Hostname())
	for _, addr := range addresses {
		m.Addresses = append(m.Addresses, addr.Unmap())
	}
	endpoint := "https://" + net.JoinHostPort(peer.Hostname(), strconv.Itoa(bundle.EtcdClientPort))
	if client, err := etcd.Dial([]string{endpoint}, trusted, pair); err == nil {
		defer client.Close()
		m.Report, _ = client.Report(ctx)
	}
	return m
}

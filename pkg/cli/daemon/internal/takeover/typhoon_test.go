package takeover

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
)

func stateAuthority(t testing.TB) (certificate []byte, keyPEM string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	if certificate, err = x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key); err != nil {
		t.Fatal(err)
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	return certificate, string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
}

// stateWith takes pairs of a module and a key.
func stateWith(pairs ...string) string {
	resources := []string{`{"type": "aws_instance", "instances": [{"attributes": {"private_key_pem": ["hunter2"]}}]}`}
	for pair := range slices.Chunk(pairs, 2) {
		resources = append(resources, fmt.Sprintf(
			`{"module": %q, "type": "tls_private_key", "instances": [{"index_key": 0, "attributes": {"private_key_pem": %q}}]}`, pair[0], pair[1]))
	}
	return `{"version": 4, "resources": [` + strings.Join(resources, ",\n") + "]}"
}

func typhoonFiles(t *testing.T, files map[string]string) (root string) {
	t.Helper()
	root = t.TempDir()
	for name, content := range files {
		if err := os.MkdirAll(filepath.Dir(root+name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(root+name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestTheStateGivesOnlyThisClustersKeys(t *testing.T) {
	kube, kubeKey := stateAuthority(t)
	etcd, etcdKey := stateAuthority(t)
	_, otherKey := stateAuthority(t)
	const ours = `module.sites["eu"].module.storm.module.bootstrap`
	state := stateWith("module.other.module.bootstrap", otherKey, ours, kubeKey, "", "no key", ours, etcdKey)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(state)
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{"plain": state, "with a mark": "\ufeff" + state, "from PowerShell": wide} {
		keys, err := keysFromState(typhoonFiles(t, map[string]string{"/s": content})+"/s", [][]byte{kube, etcd})
		if err != nil || len(keys) != 2 || string(keys[0]) != kubeKey || string(keys[1]) != etcdKey {
			t.Errorf("%s: got %d keys and %v, want those of the two CAs", name, len(keys), err)
		}
	}
}

func TestWhatIsNotThisClustersStateIsNamed(t *testing.T) {
	certificate, key := stateAuthority(t)
	_, otherKey := stateAuthority(t)
	whole := stateWith("module.a", key)
	for content, want := range map[string]string{
		"\n":                             "is empty",
		whole[:len(whole)-40]:            "is damaged or cut short",
		"PK\x03\x04hunter2":              "is a saved plan",
		"age-encryption.org/v1\nhunter2": "is not JSON",
		`{"serial": 3, "meta": {}, "encrypted_data": "hunter2"}`: "`tofu state pull",
		`{"version": "ENC[hunter2]", "sops": {}}`:                "`sops decrypt`",
		`{"format_version": "1.0", "values": {}}`:                "is the output of `terraform show -json`",
		`{"version": 3, "backend": {"type": "hunter2"}}`:         "only says which backend",
		`{"version": 3, "modules": []}`:                          "is a state of version 3",
		`{"version": "hunter2"}`:                                 "is no state",
		`{"version": 4, "resources": []}`:                        "holds no tls_private_key",
		stateWith("module.b", otherKey, "module.a", otherKey):    "none of its keys, which are in module.a, module.b,",
	} {
		_, err := keysFromState(typhoonFiles(t, map[string]string{"/s": content})+"/s", [][]byte{certificate})
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") || strings.Contains(got, "PRIVATE") {
			t.Errorf("got %v, want %q and no secret", err, want)
		}
	}
}

func FuzzParseState(f *testing.F) {
	certificate, key := stateAuthority(f)
	f.Add(stateWith("module.a", key))
	f.Add(`{"version": "hunter2", "resources": [{"type": "tls_private_key", "instances": 1}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		keys, err := parseState([]byte(text))
		if (err == nil) == (len(keys) == 0) || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Fatalf("got %d keys and %v", len(keys), err)
		}
		for _, k := range keys {
			if k.fits([][]byte{certificate}) && !strings.Contains(string(k.pem), "PRIVATE KEY") || strings.Contains(k.module, "\n") {
				t.Fatalf("took a key that is none, or a name of two lines: %q", k.module)
			}
		}
	})
}

const (
	dockerUnit = `[Service]
Environment=ETCD_IMAGE=quay.io/coreos/etcd:v3.5.21
ExecStartPre=/usr/bin/docker run -d --user 232:232 --env-file /etc/etcd/etcd.env \
# --volume /old:/old \
  --volume /etc/ssl/etcd:/etc/ssl/certs:ro --volume /var/lib/etcd:/var/lib/etcd:rw \
  ${ETCD_IMAGE}
ExecStart=docker logs -f etcd
`
	podmanDropIn = `[Service]
Environment="ETCD_IMAGE=mirror.example.com/etcd:v3.5.22" OTHER='a b'
ExecStartPre=
ExecStartPre=-/usr/bin/podman rm etcd
ExecStart=
ExecStart=/usr/bin/podman run --env-file=/etc/etcd/etcd.env -e ETCD_NAME=mine -v /etc/ssl/etcd:/etc/ssl/certs:ro,Z \
  -v /data/etcd:/var/lib/etcd:rw,Z $ETCD_IMAGE etcd --quota-backend-bytes 4000000000`
	etcdEnv = "# a=b\nETCD_NAME=etcd0\r\n\nETCD_INITIAL_CLUSTER=etcd0=https://a:2380\nETCD_CIPHER_SUITES=\nETCD_UNSUPPORTED_ARCH=arm64\n"
)

func TestEtcdsUnitIsReadAsAPod(t *testing.T) {
	for name, tc := range map[string]struct{ dropIn, image, command, data string }{
		"docker": {"", "quay.io/coreos/etcd:v3.5.21", "etcd --name=etcd0 --initial-cluster=etcd0=https://a:2380", "/var/lib/etcd"},
		"podman, in a drop-in": {podmanDropIn, "mirror.example.com/etcd:v3.5.22",
			"etcd --name=mine --initial-cluster=etcd0=https://a:2380 --quota-backend-bytes=4000000000", "/data/etcd"},
	} {
		t.Run(name, func(t *testing.T) {
			f := &Facts{Programs: map[string]*corev1.Pod{}}
			readEtcdUnit(Options{Root: typhoonFiles(t, map[string]string{
				etcdUnit: dockerUnit, etcdUnit + ".d/10-mine.conf": tc.dropIn, "/etc/etcd/etcd.env": etcdEnv,
			})}, f)
			if len(f.Obstacles) > 0 {
				t.Fatal(f.Obstacles)
			}
			c := f.Programs[bundle.Etcd].Spec.Containers[0]
			if c.Image != tc.image || strings.Join(c.Command, " ") != tc.command || len(c.Env) != 1 || len(c.VolumeMounts) != 2 {
				t.Errorf("got %+v", c)
			}
			if data, key := f.onHost(bundle.Etcd, "/var/lib/etcd"), f.onHost(bundle.Etcd, "/etc/ssl/certs/etcd/peer.key"); data != tc.data ||
				key != "/etc/ssl/etcd/etcd/peer.key" || !c.VolumeMounts[0].ReadOnly || c.VolumeMounts[1].ReadOnly {
				t.Errorf("the data is at %s and the key at %s, by %+v", data, key, c.VolumeMounts)
			}
		})
	}
}

func TestAnEtcdThatIsNotTyphoonsIsAnObstacle(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"leave out --from":       nil,
		"does not run the image": {etcdUnit: "[Service]\nExecStart=/usr/bin/etcd\n"},
		"put the file back":      {etcdUnit: dockerUnit},
	} {
		f := &Facts{Programs: map[string]*corev1.Pod{}}
		if readEtcdUnit(Options{Root: typhoonFiles(t, files)}, f); len(f.Programs) > 0 || !strings.Contains(fmt.Sprint(f.Obstacles), want) {
			t.Errorf("got %q, want %q", f.Obstacles, want)
		}
	}
}

// The site is kubeadm's, with Typhoon's etcd in place of its own, and with two keys that only the state has.
func TestThePlanOfATyphoonCluster(t *testing.T) {
	s := newSite(t)
	s.Tool, s.o.Tool = adoption.Typhoon, adoption.Typhoon
	var pairs []string
	for _, name := range []string{"ca", "etcd/ca", "front-proxy-ca"} {
		pairs = append(pairs, "module.storm.module.bootstrap", string(testca.Must(s.o.readFile(bundle.PKIDir+"/"+name+".key"))))
	}
	s.write("/state", stateWith(pairs...))
	s.write(etcdUnit, dockerUnit)
	s.write("/etc/etcd/etcd.env", etcdEnv+"ETCD_DATA_DIR=/var/lib/etcd\nETCD_LISTEN_METRICS_URLS=http://0.0.0.0:2381\n"+
		"ETCD_TRUSTED_CA_FILE=/etc/ssl/certs/etcd/server-ca.crt\nETCD_QUOTA_BACKEND_BYTES=4000000000\n")
	s.write("/etc/ssl/etcd/etcd/server-ca.crt", string(testca.Must(s.o.readFile(bundle.PKIDir+"/etcd/ca.crt"))))
	for i := range s.Members {
		m := &s.Members[i]
		delete(s.host(m.Name).StaticPods, bundle.Etcd)
		m.Name, m.PeerURL, m.Report.Version = fmt.Sprint("etcd", i), fmt.Sprintf("https://storm-etcd%d.example.com:2380", i), "3.5.21"
	}
	plan := func() *Plan {
		s.Files, s.Obstacles, s.Changes = map[string]File{}, nil, nil
		readTyphoonHost(s.o, s.Facts)
		for program, pod := range s.Programs {
			readNamedFiles(s.o, s.Facts, pod, mainContainer(pod, program))
		}
		return Translate(s.Facts)
	}
	wantLine(t, plan().Obstacles, "etcd/ca.crt", "--terraform-state FILE")

	s.o.TerraformState = s.o.onHost("/state")
	p := plan()
	if len(p.Obstacles) > 0 {
		t.Fatal(p.Report())
	}
	wantLine(t, p.Changes, "`terraform apply`")
	if etcd := p.Cluster.Etcd; p.Cluster.Images.Overrides[bundle.Etcd] != "quay.io/coreos/etcd:v3.5.21" || len(etcd.ExtraVolumes) > 0 ||
		etcd.MetricsAddress != "0.0.0.0:2381" || !slices.Contains(etcd.ExtraArgs, "--quota-backend-bytes=4000000000") {
		t.Errorf("the file does not keep etcd as it is:\n%s", p.File)
	}
	if got := p.Record.GetHosts()["c2"].GetEtcdPeerUrl(); got != "https://storm-etcd1.example.com:2380" {
		t.Errorf("c2 has the member at %q", got)
	}
}

func FuzzParseEtcdUnit(f *testing.F) {
	f.Add(dockerUnit+podmanDropIn, etcdEnv)
	f.Fuzz(func(t *testing.T, unit, env string) {
		pod := parseEtcdUnit(unit).pod(strings.Split(env, "\n"))
		for _, arg := range pod.Spec.Containers[0].Command[1:] {
			if !strings.HasPrefix(arg, "--") || !strings.Contains(arg, "=") {
				t.Fatalf("%q is no flag", arg)
			}
		}
	})
}

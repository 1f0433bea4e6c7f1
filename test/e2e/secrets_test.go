//go:build lab

package e2e

import (
	"bytes"
	"crypto/ecdsa"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/seal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/store"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

const raftDir = layout.ControlPlaneDir + "/raft"

// needles maps the name of each secret to the forms in which it might be written.
type needles map[string][][]byte

// add takes a secret as it is, in hex, and in base64 at each offset in a longer text.
func (n needles) add(name string, secret []byte) {
	n[name] = append(n[name], secret, []byte(hex.EncodeToString(secret)), []byte(strings.ToUpper(hex.EncodeToString(secret))))
	for skip := range 3 {
		whole := secret[skip:]
		whole = whole[:len(whole)/3*3]
		n[name] = append(n[name], []byte(base64.StdEncoding.EncodeToString(whole)), []byte(base64.URLEncoding.EncodeToString(whole)))
	}
}

// addKey takes the scalar, which every DER form holds, the DER and the PEM. It also takes the first
// line of the PEM's body, where the scalar begins, for a copy whose line breaks were escaped.
func (n needles) addKey(t *testing.T, name string, keyPEM []byte) {
	t.Helper()
	key, err := pki.ParseKey(keyPEM)
	cluster.Check(t, err)
	scalar, err := key.(*ecdsa.PrivateKey).Bytes()
	cluster.Check(t, err)
	n.add(name, scalar)
	block, _ := pem.Decode(keyPEM)
	n.add(name, block.Bytes)
	lines := bytes.Split(keyPEM, []byte("\n"))
	n.add(name, lines[1])
	n.add(name, keyPEM)
}

// search returns, for each secret that lies beneath root, a file that has it.
func (n needles) search(t *testing.T, root string) map[string]string {
	t.Helper()
	found, files := map[string]string{}, 0
	cluster.Check(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && entry.Type().IsRegular() {
			data, err = os.ReadFile(path)
			files++
		}
		// The host is running, and its files come and go.
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		for name, forms := range n {
			if slices.ContainsFunc(forms, func(form []byte) bool { return bytes.Contains(data, form) }) {
				found[name] = path
			}
		}
		return err
	}))
	if files == 0 {
		t.Fatalf("%s has no files", root)
	}
	return found
}

// replay rebuilds the state from the raft log of a controlplane-d that is stopped.
func replay(t *testing.T, n *cluster.Node) state.State {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "raft")
	cluster.Check(t, os.CopyFS(dir, os.DirFS(n.Path(raftDir))))
	s, err := store.Read(dir)
	cluster.Check(t, err)
	return s
}

func noSecretLeaks(t *testing.T, c *cluster.Cluster, token string) {
	c1 := c.Node(t, "c1")
	c1.Stop(t, cluster.ControlPlane)
	defer c1.Start(t, cluster.ControlPlane)
	sealing, err := seal.Unmarshal([]byte(c1.ReadFile(t, layout.ControlPlaneDir+"/sealing-keys.json")))
	cluster.Check(t, err)
	s, resolver := replay(t, c1), desired.NewResolver(sealing)

	secrets := needles{}
	// Kubeconfigs and Secrets hold PEM in base64, so each key is also planted that way.
	planted := t.TempDir()
	plant := func(name string, secret []byte) {
		encoded := base64.StdEncoding.EncodeToString(append([]byte("x"), secret...))
		cluster.Check(t, os.WriteFile(filepath.Join(planted, name), []byte(encoded), 0o600))
	}
	for _, name := range []string{state.EyewallCA, state.KubernetesCA, state.EtcdCA, state.AggregationCA} {
		key, err := resolver.Key(s, name, desired.Signer(s, name))
		cluster.Check(t, err)
		secrets.addKey(t, name, key.Secret)
		plant(name, key.Secret)
	}
	parsed, err := identity.ParseJoinToken(token)
	cluster.Check(t, err)
	secrets.add("join token", parsed.Secret[:])
	secrets.add("join token", []byte(token))
	plant("token", []byte(token))

	if found := secrets.search(t, planted); len(found) != len(secrets) {
		t.Fatalf("of the planted secrets, the search finds only %v", found)
	}
	// The controller manager signs with the Kubernetes CA, so that key, and no other, is there.
	found := secrets.search(t, c1.Path(bundle.KubernetesDir))
	if !slices.Equal(slices.Collect(maps.Keys(found)), []string{state.KubernetesCA}) {
		t.Errorf("the controller's files hold %v, want the Kubernetes CA's key alone", found)
	}
	for _, root := range []string{c1.Path(raftDir), c1.Path("/var/log"), c.Node(t, "w2").Path("/var/log"), c.Node(t, "w1").Disk()} {
		for name, path := range secrets.search(t, root) {
			t.Errorf("%s holds a secret: %s", path, name)
		}
	}
}

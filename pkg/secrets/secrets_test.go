package secrets

import (
	"bytes"
	"crypto/sha256"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func generate(t testing.TB) (dir string) {
	dir = filepath.Join(t.TempDir(), "secrets")
	if err := Generate(dir, []string{"192.0.2.1:7443"}, time.Now()); err != nil {
		t.Fatal(err)
	}
	return dir
}

func text(dir, name string) string { return string(testca.Must(os.ReadFile(filepath.Join(dir, name)))) }

func readText(t *testing.T, content string) (*Secrets, error) {
	path := filepath.Join(t.TempDir(), "secrets.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

func TestTheFilesFitEachOther(t *testing.T) {
	dir := generate(t)
	s := testca.Must(Read(filepath.Join(dir, "secrets.yaml")))
	admin := testca.Must(identity.ReadCredentials(filepath.Join(dir, layout.AdminFile)))
	who := testca.Must(admin.Identity())
	if who.Role != identity.Admin || who.ID != s.AdminID || admin.CA != s.CACertificate ||
		!slices.Equal(admin.Servers, []string{"192.0.2.1:7443"}) {
		t.Errorf("admin.yaml is for %v at %v", who, admin.Servers)
	}

	founded := time.Now().AddDate(1, 0, 0)
	records := s.JoinTokens(founded)
	for i, want := range []struct {
		file string
		role pb.NodeRole
	}{{"controller.token", pb.NodeRole_NODE_ROLE_CONTROLLER}, {"worker.token", pb.NodeRole_NODE_ROLE_WORKER}} {
		token, record := testca.Must(identity.ParseJoinToken(strings.TrimSpace(text(dir, want.file)))), records[i]
		if record.GetId() != token.ID || !bytes.Equal(record.GetSecretHash(), token.SecretHash()) ||
			record.GetRole() != want.role || !admin.Trusts(token.Pin) {
			t.Errorf("%s does not fit the record %v", want.file, record)
		}
	}
	if !records[0].GetExpireTime().AsTime().Equal(founded.Add(24*time.Hour)) || records[1].GetExpireTime() != nil {
		t.Errorf("the tokens expire at %v and %v", records[0].GetExpireTime(), records[1].GetExpireTime())
	}
	for _, name := range []string{".", "secrets.yaml", "controller.token", "worker.token", layout.AdminFile} {
		if mode := testca.Must(os.Stat(filepath.Join(dir, name))).Mode(); mode.Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", name, mode)
		}
	}
}

func TestGenerateReplacesNothing(t *testing.T) {
	dir := generate(t)
	before := text(dir, "worker.token")
	if err := os.Remove(filepath.Join(dir, "secrets.yaml")); err != nil {
		t.Fatal(err)
	}
	err := Generate(dir, nil, time.Now())
	if err == nil || text(dir, "worker.token") != before || len(testca.Must(os.ReadDir(dir))) != 3 {
		t.Errorf("a second run gave %v, or wrote something", err)
	}
}

func TestReadRefusesWhatInitCouldNotUse(t *testing.T) {
	dir := generate(t)
	whole, s := text(dir, "secrets.yaml"), testca.Must(Read(filepath.Join(dir, "secrets.yaml")))
	keyLine := strings.Split(s.CAKey, "\n")[1]
	for _, test := range []struct{ name, content, want string }{
		{"empty", "", "is not the secrets.yaml"},
		{"credentials", text(dir, layout.AdminFile), "is not the secrets.yaml"},
		{"newer", strings.Replace(whole, "eyewall/v1", "eyewall/v2", 1), "does not know"},
		{"cut in the key", whole[:strings.Index(whole, keyLine)+len(keyLine)], "cut short"},
		{"cut in the last hash", whole[:len(whole)-3], "cut short"},
		{"one ID for both tokens", strings.Replace(whole, s.WorkerToken.ID, s.ControllerToken.ID, 1), "damaged"},
	} {
		_, err := readText(t, test.content)
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), keyLine) {
			t.Errorf("%s: got %v, want %q and no secret", test.name, err, test.want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(text(generate(f), "secrets.yaml"))
	f.Add("kind: Secrets\napiVersion: eyewall/v1\n")
	f.Fuzz(func(t *testing.T, content string) {
		s, err := readText(t, content)
		if err != nil {
			return
		}
		for _, token := range s.JoinTokens(time.Now()) {
			if token.GetId() == "" || len(token.GetSecretHash()) != sha256.Size {
				t.Errorf("accepted the token %v", token)
			}
		}
	})
}

package secrets_test

import (
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/secrets"
)

func TestADurableAdminIsOptionalAndMustBeWhole(t *testing.T) {
	now := time.Now()
	set := testca.Must(secrets.New(nil, now))
	for _, name := range []string{"", "admin", "a/b"} {
		if _, err := set.AddDurable(name, now); err == nil {
			t.Errorf("the name %q was accepted", name)
		}
	}
	if strings.Contains(string(set.Secrets.Marshal()), "durableAdmin") {
		t.Error("secrets without a durable admin mention one")
	}
	credentials := testca.Must(set.AddDurable("terraform", now))
	if _, err := set.AddDurable("second", now); err == nil {
		t.Error("a second durable admin replaced the first")
	}
	text := string(set.Secrets.Marshal())
	record := testca.Must(secrets.Parse([]byte(text))).DurableAdmin.Record(now)
	if who := testca.Must(credentials.Identity()); record.GetId() != who.ID || record.GetName() != "terraform" {
		t.Errorf("the record is %v, for %v", record, who)
	}
	if _, err := secrets.Parse([]byte(text[:len(text)-9])); err == nil || !strings.Contains(err.Error(), "cut short") {
		t.Errorf("a file that ends within the durable admin: %v", err)
	}
}

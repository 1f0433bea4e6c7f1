package seal_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/seal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

func TestASecretOpensOnlyWithItsKeyAndLabel(t *testing.T) {
	keys, secret := seal.Generate(), []byte("the secret itself")
	sealed := testca.Must(keys.Seal(1, "a", secret))
	text := sealed.GetCiphertext()
	if bytes.Contains(text, secret) || bytes.Equal(text, testca.Must(keys.Seal(1, "a", secret)).GetCiphertext()) {
		t.Error("the ciphertext shows the secret, or repeats")
	}
	if got, err := testca.Must(seal.Import(keys.Export())).Open("a", sealed); !bytes.Equal(got, secret) {
		t.Errorf("imported keys open %q, %v", got, err)
	}
	for name, c := range map[string]struct {
		keys   *seal.Keys
		label  string
		sealed *storage.Sealed
	}{
		"another label":      {keys, "b", sealed},
		"another cluster":    {seal.Generate(), "a", sealed},
		"another generation": {keys, "a", &storage.Sealed{Generation: 2, Ciphertext: text}},
		"cut short":          {keys, "a", &storage.Sealed{Generation: 1, Ciphertext: text[:len(text)-1]}},
		"nothing":            {keys, "a", nil},
	} {
		if _, err := c.keys.Open(c.label, c.sealed); err == nil {
			t.Errorf("%s opened", name)
		}
	}
}

func TestADigestDependsOnKeyPurposeAndData(t *testing.T) {
	keys := seal.Generate()
	digest := func(k *seal.Keys, purpose, data string) string {
		return string(testca.Must(k.Digest(1, purpose, []byte(data))))
	}
	first := digest(keys, "p", "d")
	for i, other := range []string{digest(keys, "p", "d"), digest(keys, "q", "d"), digest(keys, "p", "e"), digest(seal.Generate(), "p", "d")} {
		if (other == first) != (i == 0) {
			t.Errorf("digest %d: equal is %v", i, other == first)
		}
	}
}

func TestImportRefusesADamagedKeyFile(t *testing.T) {
	for _, keys := range []map[uint32][]byte{nil, {1: make([]byte, 31)}} {
		if _, err := seal.Import(keys); err == nil {
			t.Errorf("imported %v", keys)
		}
	}
}

func TestKeysAreNeverPrinted(t *testing.T) {
	keys := seal.Generate()
	for _, verb := range []string{"%v", "%+v", "%s"} {
		if got := fmt.Sprintf(verb, keys); got != "[sealing keys]" {
			t.Errorf("%s prints %s", verb, got)
		}
	}
	var log strings.Builder
	slog.New(slog.NewJSONHandler(&log, nil)).Info("", "keys", keys)
	if !strings.Contains(log.String(), `"keys":"[sealing keys]"`) {
		t.Errorf("logged %s", &log)
	}
}

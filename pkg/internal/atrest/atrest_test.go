package atrest

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
)

const (
	secret = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
	header = "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n"
	mixed  = header + `
- {resources: [events], providers: [identity: {}]}
- {resources: [configmaps, widgets.example.com], providers: [identity: {}, aesgcm: {keys: [{name: g, secret: ` + secret + `}]}]}
- {resources: [configmaps], providers: [secretbox: {keys: [{name: s, secret: ` + secret + `}]}]}
- {resources: ["*."], providers: [aescbc: {keys: [{name: b, secret: ` + secret + `}, {name: a, secret: ` + secret + `}]}]}`
)

func successor(of Key) Key {
	return Key{Generation: of.Generation + 1, Public: testca.Must(Successor(of.Public)), Secret: bytes.Repeat([]byte{7}, 32)}
}

// summary gives each resource of a config with the names of its keys, where - is plain text.
func summary(t *testing.T, signer Key, accepted ...Key) string {
	t.Helper()
	var parsed file
	if err := yaml.UnmarshalStrict(testca.Must(Config(signer, accepted)), &parsed); err != nil {
		t.Fatal(err)
	}
	var rules []string
	for _, r := range parsed.Rules {
		text := strings.Join(r.Resources, ",") + ":"
		for _, p := range r.Providers {
			_, keys := p.cipher()
			for _, key := range keys {
				text += " " + strings.TrimPrefix(key.Name, "generation-")
			}
			if p.plain() {
				text += " -"
			}
		}
		rules = append(rules, text)
	}
	return strings.Join(rules, "; ")
}

func TestEachPhaseReadsWhatItsNeighboursWrite(t *testing.T) {
	for name, c := range map[string]struct {
		file   []byte
		phases [4]string
	}{
		"none": {nil, [4]string{"secrets: -", "secrets: - 2", "secrets: 2 -", "secrets: 2 -"}},
		"mixed": {[]byte(mixed), [4]string{
			"secrets: b a; events: -; configmaps: - g s; widgets.example.com: - g; *.: b a",
			"secrets: b a 2; events: -; configmaps: - g s 2; widgets.example.com: - g 2; *.: b a 2",
			"secrets: 2 b a -; events: -; configmaps: 2 g s -; widgets.example.com: 2 g -; *.: 2 b a -",
			"secrets: 2 -; events: -; configmaps: 2 -; widgets.example.com: 2 -; *.: 2 -",
		}},
		"Secrets exempt": {
			[]byte(header + "- {resources: [secrets], providers: [identity: {}]}\n" +
				"- {resources: ['*.*'], providers: [aescbc: {keys: [{name: a, secret: " + secret + "}]}]}"),
			[4]string{"secrets: -; *.*: a", "secrets: - 2; *.*: a 2", "secrets: 2 -; *.*: 2 a -", "secrets: 2 -; *.*: 2 -"},
		},
	} {
		old := testca.Must(Inherit(c.file))
		ours := successor(old)
		got := [4]string{summary(t, old, old), summary(t, old, old, ours), summary(t, ours, old, ours), summary(t, ours, ours)}
		if got != c.phases {
			t.Errorf("%s: got\n%s", name, strings.Join(got[:], "\n"))
		}
		if third := successor(ours); summary(t, third, third) != strings.ReplaceAll(got[3], "2", "3") {
			t.Errorf("%s: the next key has %s", name, summary(t, third, third))
		}
		if scope := testca.Must(ScopeOf(old.Public)); scope.PlainSecrets != strings.HasPrefix(got[0], "secrets: -") {
			t.Errorf("%s: the scope is %+v", name, scope)
		}
	}
}

func TestTheFirstRuleThatMatchesDecides(t *testing.T) {
	scope := testca.Must(ScopeOf(testca.Must(Inherit([]byte(mixed))).Public))
	for resource, want := range map[string]bool{"events": false, "pods": true, "widgets.example.com": true, "deployments.apps": false} {
		if scope.Covers(schema.ParseGroupResource(resource)) != want {
			t.Errorf("%s is covered: %t", resource, !want)
		}
	}
}

func TestWhatCannotBeInheritedIsRefusedWithoutItsKeys(t *testing.T) {
	with := func(provider string) string {
		return header + "- {resources: [secrets], providers: [" + provider + "]}"
	}
	for _, c := range []struct{ file, want string }{
		{"", "not an EncryptionConfiguration"},
		{with("aescbc: {keys: [{name: a, secret: " + secret + "!}]}"), "base64"},
		{with(""), "without providers"},
		{with("aescbc: {keys: []}"), "with keys"},
		{with("rot13: {}"), "not one of"},
		{with("secretbox: {keys: [{name: a, secret: MDEyMzQ1Njc4OWFiY2RlZg==}]}"), "wrong length (16 bytes)"},
		{with("secretbox: {keys: [{name: generation-2, secret: " + secret + "}]}"), "another name"},
		{with("identity: {}, kms: {apiVersion: v2, name: vault, endpoint: 'unix:///kms.sock'}"), "put a secretbox provider first"},
	} {
		if _, err := Inherit([]byte(c.file)); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "MDEy") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestTheWrongOneOfTwoCBCKeysOfOneNameOpensNothing(t *testing.T) {
	old := testca.Must(Inherit([]byte(mixed)))
	rewriter := testca.Must(NewRewriter([]Key{old, successor(old)}, 2))
	plain := []byte(protobufMark + "an object")
	encrypt := func(key string) []byte {
		box := slices.Concat(make([]byte, aes.BlockSize), plain, []byte{3, 3, 3})
		cipher.NewCBCEncrypter(testca.Must(aes.NewCipher([]byte(key))), box[:aes.BlockSize]).CryptBlocks(box[aes.BlockSize:], box[aes.BlockSize:])
		return append([]byte("k8s:enc:aescbc:v1:a:"), box...)
	}
	stored := testca.Must(rewriter.Rewrite("", encrypt("0123456789abcdef0123456789abcdef")))
	if opened, err := rewriter.open("", stored); rewriter.Stale(stored) || !bytes.Equal(opened, plain) {
		t.Errorf("it became %q, %v", opened, err)
	}
	for i := range 2000 {
		if _, err := rewriter.Rewrite("", encrypt(fmt.Sprintf("%32d", i))); !errors.Is(err, ErrNoKey) {
			t.Fatalf("what key %d wrote gives %v", i, err)
		}
	}
}

func FuzzInherit(f *testing.F) {
	for _, cipher := range []string{"aescbc:v1:a", "aesgcm:v1:g", "secretbox:v1:s"} {
		f.Add([]byte(mixed), []byte("k8s:enc:"+cipher+":"+strings.Repeat("x", 48)))
	}
	f.Fuzz(func(t *testing.T, file, stored []byte) {
		KindOf(stored)
		old, err := Inherit(file)
		if err != nil {
			return
		}
		ours := successor(old)
		summary(t, ours, old, ours)
		rewriter := testca.Must(NewRewriter([]Key{old, ours}, 2))
		if rewritten, err := rewriter.Rewrite("key", stored); err == nil && rewriter.Stale(rewritten) {
			t.Errorf("%q is still stale", rewritten)
		}
	})
}

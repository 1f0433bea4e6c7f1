package delta_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/delta"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
)

func object(text string) []byte { return testca.Must(yaml.YAMLToJSON([]byte(text))) }

func objects(old, updated string) string {
	return strings.Join(new(delta.Differ).Objects(object(old), object(updated)), "\n")
}

func files(old, updated string) string {
	return strings.Join(new(delta.Differ).Files(old, updated), "\n")
}

func TestOnlyWhatChangesIsShown(t *testing.T) {
	long := strings.Repeat("word ", 100)
	for _, c := range []struct{ old, updated, want string }{
		{`{a: 1, b: 2}`, `{a: 1, b: 2}`, ""},
		{`{a: 1, b: 2}`, `{a: "1", c: {d: e}}`, "a: 1 -> \"1\"\nb: 2 -> (none)\nc: (none) -> {d: e}"},
		{`{c: [{name: a, image: "r/external-secrets:1"}, {name: b}]}`, `{c: [{name: a, image: "r/external-secrets:2"}, {name: b}]}`,
			"c[a].image: r/external-secrets:1 -> r/external-secrets:2"},
		{`{c: [{name: a}, {name: b}]}`, `{c: [{name: b}, {name: a}]}`, "c: the order is now b, a"},
		{`{args: [--a, --b, --c]}`, `{args: [--a, --c, --d=1]}`, "args:\n- --b\n+ --d=1"},
		{`{rules: [{verbs: [get]}, {verbs: [list]}]}`, `{rules: [{verbs: [get]}, {verbs: [list, "*"]}]}`, "rules[1].verbs:\n+ *"},
		{`{rules: [{level: A}]}`, `{rules: [{level: None, users: [eve]}, {level: A}]}`, "rules:\n+ [0]: {level: None, users: [eve]}"},
		{`{data: {f: "a\nb\nc\n"}}`, `{data: {f: "a\nB\nc\n"}}`, "data.f, line 2:\n- b\n+ B"},
		{`{}`, `{data: {f: "a\nb\n"}}`, "data:\n+ f:\n+   a\n+   b"},
		{`{a: "` + long + `x"}`, `{a: "` + long + `y"}`, fmt.Sprintf("a: ...%sx -> ...%[1]sy", long[:40])},
		{`{kind: Secret, data: {a: eA==, b: eA==}}`, `{kind: Secret, data: {a: eQ==, b: eA==}}`, "data.a: (hidden) -> (hidden, changed)"},
		{`{a: x}`, `{a: "\e[2J\nb: c", "\u202e": 1}`, "a, line 1:\n- x\n+ \"\\x1b[2J\"\n+ b: c\n\"\\u202e\": (none) -> 1"},
	} {
		if got := objects(c.old, c.updated); got != c.want {
			t.Errorf("from %s to %s:\n%s\nwant\n%s", c.old, c.updated, got, c.want)
		}
	}
}

func TestASecretThatComesChangesOrGoesIsReportedAndNeverShown(t *testing.T) {
	places := []string{
		`{kind: Secret, data: {a: HUSH}}`, `{kind: Secret, stringData: {name: "a\nHUSH\n"}}`,
		`{kind: Secret, metadata: {annotations: {a: HUSH}}}`,
		`{kind: SealedSecret, spec: {a: HUSH}}`, `{spec: {objects: [{kind: Secret, data: {a: HUSH}}]}}`, `{binaryData: {a: HUSH}}`,
		`{metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: HUSH}}}`,
		`{env: [{name: ANYTHING, value: HUSH}]}`, `{env: {ANYTHING: HUSH}}`, `{httpHeaders: [{name: X-Key, value: HUSH}]}`,
		`{args: [--password, HUSH]}`, `{args: [--api-key=HUSH]}`, `{args: ["--token=a HUSH"]}`, `{args: [-c, "DB_PASS=HUSH run"]}`,
		`{args: ["curl -H 'Authorization: Basic HUSH'"]}`, `{args: ["curl -u me:HUSH x"]}`, `{args: ["run --token HUSH"]}`,
		`{a: "postgres://me:HUSH@db/x"}`, `{a: "me:HUSH@tcp(db)/x"}`, `{a: "https://x/y?sig=HUSH"}`, `{a: "https://hooks.example.com/HUSH"}`,
		`{a: "HUSHa1B2c3D4e5F6g7H8"}`, `{a: {"TOKEN=HUSH": null}}`, `{data: {tls.key: HUSH}}`, `{clientSecret: HUSH}`,
		`{a: "abcdef.HUSH012345678"}`,
		`{credentials: [{name: a, b: HUSH}]}`, `{users: [{name: a, user: {client-key-data: HUSH}}]}`,
		`{providers: [{aescbc: {keys: [{name: a, secret: HUSH}]}}]}`, `{args: ["-----BEGIN PRIVATE KEY-----\nHUSH\n"]}`,
	}
	for _, text := range []string{
		"password: HUSH", "password = HUSH", "requirepass HUSH", `{"token":"HUSH"}`, "<password>HUSH</password>", "export API_KEY='HUSH'",
		"password: |\n  a\n  HUSH", "password:\n  HUSH", "tokens:\n- a\n- HUSH", "- name: A\n  value: HUSH", "run --password \\\n  HUSH",
		"args:\n- --password\n- HUSH", "-----BEGIN EC PRIVATE KEY-----\nHUSH\n-----END EC PRIVATE KEY-----", "kind: Secret\ndata:\n  a: HUSH",
	} {
		places = append(places, fmt.Sprintf("{data: {file: %q}}", "first\n"+text+"\nlast\n"))
	}
	for _, place := range places {
		one, other := strings.ReplaceAll(place, "HUSH", "hushone"), strings.ReplaceAll(place, "HUSH", "hushtwo")
		for _, got := range []string{objects("{}", one), objects(one, other), objects(one, "{}")} {
			if strings.Contains(got, "hush") || !strings.Contains(got, "(hidden") {
				t.Errorf("%s shows as\n%s", place, got)
			}
		}
		if got := delta.Scrub(object(one), "invalid: "+string(object(one))); strings.Contains(got, "hush") {
			t.Errorf("%s is quoted as %s", place, got)
		}
	}
}

func TestWhatOnlyRefersToASecretIsShown(t *testing.T) {
	for _, place := range []string{
		`{volumes: [{name: a, secret: {secretName: SEEN}}]}`, `{imagePullSecrets: [{name: SEEN}]}`,
		`{tolerations: [{key: SEEN, operator: Exists}]}`,
		`{env: [{name: LOG_LEVEL, value: SEEN}]}`, `{env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: a, key: SEEN}}}]}`,
		`{args: [--token-auth-file=/SEEN]}`, `{args: [--authorization-mode=SEEN]}`, `{mountPath: /var/run/secrets/SEEN}`,
		`{rules: [{resources: [secrets, SEEN]}]}`, `{kind: Secret, type: SEEN}`, `{subjects: [{kind: User, name: SEEN}]}`,
		`{image: "r/a:1@sha256:0a1b2c3d4e5f6a7b8c9d0a1b2c3d4e5fSEEN"}`, `{args: ["--image=r/external-secrets:SEEN"]}`,
		`{args: [--tls-cipher-suites=TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256_SEEN]}`,
		`{data: {Corefile: ".:53 {\n  forward . SEEN\n}\n"}}`,
	} {
		got := objects(strings.ReplaceAll(place, "SEEN", "before"), strings.ReplaceAll(place, "SEEN", "after"))
		if !strings.Contains(got, "before") || !strings.Contains(got, "after") {
			t.Errorf("%s shows as\n%s", place, got)
		}
	}
}

func TestOnlyAFileOfAKnownFormIsShown(t *testing.T) {
	const policy = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: "
	bomb := policy + "None\na0: &a0 [x, x, x, x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for _, c := range []struct{ old, updated, want string }{
		{policy + "Metadata", policy + "None", "rules[0].level: Metadata -> None"},
		{"", policy + "None", "+ apiVersion: audit.k8s.io/v1\n+ kind: Policy\n+ rules: [{level: None}]"},
		{policy + "None", policy + "None # hush", "only its comments or its layout change"},
		{"hush,a,1\nhush,b,2\n", "hush,a,1\nhush,c,3\nhush,d,4\n", "line 2: 1 removed, 2 added (hidden)"},
		{"a: hush", "a: hush2", "line 1: 1 removed, 1 added (hidden)"},
		{"", "hush", ""},
		{"", policy + "None\n---\nhush", ""},
		{"", policy + "&a [*a]", ""},
		{"", bomb, ""},
	} {
		if got := files(c.old, c.updated); got != c.want {
			t.Errorf("from %q to %q:\n%s\nwant\n%s", c.old, c.updated, got, c.want)
		}
	}
}

func TestACertificateIsDescribedUnlessItsKeyIsBesideIt(t *testing.T) {
	credentials := testca.New(t).Credentials(identity.Admin, "ada")
	if got := files("", credentials.Certificate); !strings.Contains(got, "certificate ") || !strings.Contains(got, "ada") {
		t.Errorf("got %q", got)
	}
	for _, pair := range []string{credentials.Certificate + credentials.Key, credentials.Key + credentials.Certificate} {
		if got := files("", pair); got != "" {
			t.Errorf("got %q", got)
		}
	}
}

func TestACertificateThatDiffersOnlyInItsKeyIsAChange(t *testing.T) {
	selfSigned := func() string {
		public, private, err := ed25519.GenerateKey(nil)
		if err != nil {
			t.Fatal(err)
		}
		template := &x509.Certificate{SerialNumber: big.NewInt(1)}
		der := testca.Must(x509.CreateCertificate(nil, template, template, public, private))
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	if got := files(selfSigned(), selfSigned()); !strings.HasPrefix(got, "- certificate ") || !strings.Contains(got, "\n+ certificate ") {
		t.Errorf("got %q", got)
	}
}

func TestADescriptionIsBoundedAndSaysWhatItLeavesOut(t *testing.T) {
	long := `{a: "` + strings.Repeat("word ", 2000)
	if got := objects(long+`hush1"}`, long+`hush2"}`); len(got) > 700 || !strings.HasSuffix(got, "(hidden, changed)") {
		t.Errorf("a line that is too long to search shows as %s", got)
	}
	var a, b []any
	for i := range 5000 {
		a, b = append(a, fmt.Sprint("a", i)), append(b, fmt.Sprint("b", i))
	}
	var d delta.Differ
	if lines := d.Values(a, b); len(lines) != 1001 || !strings.HasPrefix(lines[1000], "and 9000 more lines") {
		t.Errorf("got %d lines, the last %q", len(lines), lines[len(lines)-1])
	}
	total := 0
	for range 30 {
		total += len(d.Values(a[:1000], b[:1000]))
	}
	if total > 20_000 {
		t.Errorf("a plan has %d lines", total)
	}
}

func checkLines(t interface{ Errorf(string, ...any) }, lines []string) {
	for _, line := range lines {
		if !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && !unicode.IsGraphic(r) }) {
			t.Errorf("%q could steer a terminal", line)
		}
	}
}

func TestAnyDifferenceIsReportedInLinesThatSteerNoTerminal(t *testing.T) {
	text := rapid.OneOf(rapid.SampledFrom([]string{"", "a", "name", "token", "a\nb", "a\nb\n", "a\nc\n"}), rapid.String())
	var value func(depth int) *rapid.Generator[any]
	value = func(depth int) *rapid.Generator[any] {
		if depth == 0 {
			return rapid.OneOf(text.AsAny(), rapid.IntRange(0, 2).AsAny(), rapid.Bool().AsAny())
		}
		return rapid.OneOf(value(0), rapid.SliceOfN(value(depth-1), 0, 3).AsAny(), rapid.MapOfN(text, value(depth-1), 0, 3).AsAny())
	}
	rapid.Check(t, func(t *rapid.T) {
		a, b := testca.Must(json.Marshal(value(3).Draw(t, "a"))), testca.Must(json.Marshal(value(3).Draw(t, "b")))
		lines := new(delta.Differ).Objects(a, b)
		if (len(lines) == 0) != (string(a) == string(b)) {
			t.Errorf("from %s to %s: %q", a, b, lines)
		}
		checkLines(t, lines)
	})
}

func FuzzFiles(f *testing.F) {
	f.Add("{apiVersion: v1, kind: A, a: [b, {c: &d \"e\\nf\"}]}", "apiVersion: v1\nkind: A\na: |\n  token:\n  x\n---\n")
	f.Fuzz(func(t *testing.T, old, updated string) { checkLines(t, new(delta.Differ).Files(old, updated)) })
}

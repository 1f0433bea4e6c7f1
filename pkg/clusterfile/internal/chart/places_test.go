package chart

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
)

// TestMain fixes the seed of the property tests, so that a failure repeats.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "20")); err != nil {
		panic(err)
	}
	m.Run()
}

func secret(name string, lines ...string) string {
	return object("Secret", name, "data:\n  "+strings.Join(lines, "\n  "))
}

func TestEveryUnstableFunctionKeepsItsResultThroughAnUpgrade(t *testing.T) {
	b := newBench(t)
	text := `{{ $key := genPrivateKey "ecdsa" }}{{ $ca := genCAWithKey "ca" 9 $key }}{{ $word := randAlphaNum 20 }}` +
		`{{ $many := dict }}{{ range until 30 }}{{ $_ := set $many (toString .) . }}{{ end }}` + "\n"
	var lines []string
	for i, expression := range []string{
		"$word", "randAlpha 20", "randAscii 20", "randNumeric 20", "randBytes 20", "randInt 0 1000000000", `shuffle "abcdefghijklmnop"`, "uuidv4",
		"now", `ago (toDate "2006" "2001")`, "bcrypt $word", `htpasswd "me" $word`, `encryptAES $word "text"`, "$key", `(genCA "a" 9).Key`,
		`(genSelfSignedCert "b" nil nil 9).Cert`, `(genSelfSignedCertWithKey "c" nil nil 9 $key).Cert`, `(genSignedCert "d" nil nil 9 $ca).Cert`,
		`(genSignedCertWithKey "e" nil (list "e") 9 $ca $key).Cert`, "keys $many", "values $many",
	} {
		lines = append(lines, fmt.Sprintf("k%d: {{ %s | toString | b64enc | quote }}", i, expression))
	}
	for name := range strings.FieldsSeq(unstable) {
		if !strings.Contains(text+fmt.Sprint(lines), name+" ") {
			t.Errorf("%s is not tried", name)
		}
	}
	b.put(files{"templates/main.yaml": text + secret("all", lines...) + configMap("main", "size: {{ .Values.size }}")})
	b.applyValues("size: small")
	before := b.data("all")
	b.applyValues("size: large")
	b.expectRevision(2)
	b.expectData("all", before)

	b.live = nil
	b.applyValues("size: small")
	if b.data("all")["k0"] == before["k0"] {
		t.Error("two clusters have one password")
	}
}

// Each upgrade adds, drops and reorders passwords that are all made alike, and moves them to another template.
func TestAPasswordFollowsItsPlaceAndNotItsOrder(t *testing.T) {
	b := newBench(t)
	names := []string{"db", "cache", "admin", "queue", "mail"}
	rapid.Check(t, func(t *rapid.T) {
		b.live = nil
		var before map[string]string
		seen := map[string]string{}
		for version := range 2 {
			chosen := rapid.Permutation(names).Draw(t, "order")[:rapid.IntRange(1, len(names)).Draw(t, "count")]
			var lines []string
			for _, name := range chosen {
				lines = append(lines, name+`: {{ include "word" . | b64enc | quote }}`)
			}
			b.put(files{"templates/_a.tpl": `{{ define "word" }}{{ randAlphaNum 16 }}{{ end }}`,
				fmt.Sprintf("templates/v%d.yaml", version): secret("all", lines...)})
			b.applyValues("")
			for name, value := range b.data("all") {
				if old, had := before[name]; had && old != value || seen[value] != "" && seen[value] != name {
					t.Fatalf("the passwords went from %v to %v", before, b.data("all"))
				}
				seen[value] = name
			}
			before = b.data("all")
		}
	})
}

// Sections come, go and move in one file, between two versions that also change its other settings.
func TestAPasswordFollowsItsSectionOfAConfigFile(t *testing.T) {
	b := newBench(t)
	names := []string{"db", "cache", "queue", "mail"}
	rapid.Check(t, func(t *rapid.T) {
		b.live = nil
		before, seen := map[string]string{}, map[string]string{}
		for range 2 {
			text := "log level is info and the workers are four\n"
			settings := rapid.SliceOfN(rapid.SampledFrom([]string{"host = a", "host = b.example.com", "port = 1", "tls = on"}), 0, 3).Draw(t, "more")
			for _, name := range rapid.Permutation(names).Draw(t, "order")[:rapid.IntRange(1, 3).Draw(t, "count")] {
				text += "[" + name + "]\n" + strings.Join(settings, "\n") + "\n"
				for _, key := range rapid.Permutation([]string{"reader", "writer"}).Draw(t, "keys") {
					text += key + " = {{ randAlphaNum 16 }}\n"
				}
			}
			b.put(files{"templates/a.yaml": `{{ define "ini" }}` + text + "{{ end }}\n" + secret("ini", `ini: {{ include "ini" . | b64enc }}`)})
			b.applyValues("")
			var section string
			for line := range strings.Lines(b.data("ini")["ini"]) {
				if key, value, _ := strings.Cut(line, " = "); key == "reader" || key == "writer" {
					if old, had := before[section+key]; had && old != value {
						t.Fatalf("%s%s was %s, and is now in:\n%s", section, key, old, b.data("ini")["ini"])
					}
					seen[section+key] = value
				} else if line[0] == '[' {
					section = line
				}
			}
			before = maps.Clone(seen)
		}
	})
}

func TestPasswordsSurviveInAConfigFileThatChanges(t *testing.T) {
	b := newBench(t)
	chart := func(sections ...string) files {
		text := ""
		for _, name := range sections {
			text += "[" + name + "]\nhost = {{ .Values.host }}\npassword = {{ randAlphaNum 16 }}\n"
		}
		return files{
			"templates/_a.tpl":      `{{ define "ini" }}` + text + `{{ end }}`,
			"templates/secret.yaml": secret("ini", `ini: {{ include "ini" . | b64enc }}`),
			"templates/web.yaml": object("ReplicationController", "web", "spec:\n  replicas: {{ .Values.replicas }}\n"+
				`  template: {metadata: {annotations: {sum: "{{ include "app/templates/secret.yaml" . | sha256sum }}", roll: "{{ randAlpha 9 }}"}}}`),
			"templates/job.yaml": "apiVersion: batch/v1\nkind: Job\nmetadata: {name: 'job-{{ randAlpha 9 | lower }}'}\n" +
				configMap("named-{{ randAlpha 9 | lower }}", "key: k{{ randAlpha 9 }}"),
		}
	}
	passwords := func() map[string]string {
		found := map[string]string{}
		for section := range strings.SplitSeq(b.data("ini")["ini"][1:], "[") {
			words := strings.Fields(section)
			found[words[0]] = words[len(words)-1]
		}
		return found
	}
	// marks are the parts of the other objects that the chart generates.
	marks := func() map[string]string {
		fields := fieldsOf(b.objects()["web"])
		found := files{"sum": fields[".spec.template.metadata.annotations.sum"], "roll": fields[".spec.template.metadata.annotations.roll"]}
		for name := range b.objects() {
			if prefix, _, generated := strings.Cut(name, "-"); generated {
				found[prefix] = name + b.data(name)["key"]
			}
		}
		return found
	}
	b.put(chart("db", "cache"))
	b.applyValues("host: a, replicas: 1")
	first, was := passwords(), marks()

	b.applyValues("host: a, replicas: 2")
	for mark, stays := range map[string]bool{"sum": true, "named": true, "roll": false, "job": false} {
		if now := marks()[mark]; now == "" || (now == was[mark]) != stays {
			t.Errorf("%s went from %q to %q", mark, was[mark], now)
		}
	}

	b.put(chart("mail", "cache", "db"))
	b.applyValues("host: b.example.com, replicas: 2")
	now := passwords()
	if now["db]"] != first["db]"] || now["cache]"] != first["cache]"] || slices.Contains(slices.Collect(maps.Values(first)), now["mail]"]) {
		t.Errorf("the passwords went from %v to %v", first, now)
	}
	if marks()["sum"] == was["sum"] {
		t.Error("the file changed, and its checksum did not")
	}
}

func TestLookupFindsTheStoredObjects(t *testing.T) {
	b := newBench(t)
	b.put(files{"templates/main.yaml": `{{ $old := lookup "v1" "Secret" .Release.Namespace "login" }}` +
		`{{ if and .Release.IsUpgrade (not $old) }}{{ fail "give the current password" }}{{ end }}` + "\n" +
		object("Secret", "login", `stringData: {word: "{{ if $old }}{{ $old.data.word | b64dec }}{{ else }}{{ uuidv4 }}{{ end }}"}`) +
		`{{ if not (lookup "v1" "Secret" .Release.Namespace "once") }}` + "\n" +
		object("Secret", "once", "  annotations: {helm.sh/resource-policy: keep}\nstringData: {word: '{{ uuidv4 }}'}") + "{{ end }}\n" +
		configMap("main", "size: {{ .Values.size }}", `theirs: {{ (lookup "v1" "ConfigMap" "far" "theirs").data.a }}`,
			`listed: n{{ len (lookup "v1" "ConfigMap" "far" "").items }}`, `absent: "{{ empty (lookup "v1" "ConfigMap" "team" "theirs") }}"`),
	})
	apply := func(size, theirs string) {
		t.Helper()
		b.write("", files{"other.yaml": configMap("theirs", "a: "+theirs)})
		b.apply(fmt.Sprintf(local, "size: "+size) + "- {name: z, namespace: far, files: [other.yaml]}")
		b.expectData("main", files{"size": size, "theirs": theirs, "listed": "n1", "absent": "true"})
	}
	apply("small", "one")
	login, once := b.data("login"), b.data("once")
	for i, step := range [][2]string{{"large", "one"}, {"large", "two"}, {"huge", "two"}} {
		apply(step[0], step[1])
		b.expectRevision(uint32(i + 2))
		b.expectData("login", login)
		b.expectData("once", once)
	}
}

func TestACertificateIsRenewedWhenItIsOldOrItsNamesChange(t *testing.T) {
	b := newBench(t)
	b.put(files{"templates/main.yaml": `{{ $ca := genCAWithKey "ca" 100 (genPrivateKey "ecdsa") }}` +
		`{{ $leaf := genSignedCertWithKey "a" nil (list .Values.host) (int .Values.days) $ca (genPrivateKey "ecdsa") }}` +
		"\n" + secret("tls", "ca: {{ $ca.Cert | b64enc }}", "leaf: {{ $leaf.Cert | b64enc }}")})
	b.applyValues("host: a.example.com, days: 9")
	ca := b.data("tls")["ca"]
	b.applyValues("host: b.example.com, days: 9")
	block, _ := pem.Decode([]byte(b.data("tls")["leaf"]))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca))
	renewed := testca.Must(x509.ParseCertificate(block.Bytes))
	if _, err := renewed.Verify(x509.VerifyOptions{Roots: roots, DNSName: "b.example.com"}); err != nil {
		t.Errorf("want the new name, from the first CA: %v", err)
	}

	// A certificate for no days is old at once.
	expired := fmt.Sprintf(local, "host: b.example.com, days: 0")
	b.live = testca.Must(b.load(expired))
	leaf := b.data("tls")["leaf"]
	b.live = testca.Must(b.load(expired))
	if now := b.data("tls"); now["leaf"] == leaf || now["ca"] != ca {
		t.Error("want a new certificate from the same CA")
	}
}

func TestWhatWasGeneratedIsASecret(t *testing.T) {
	b := newBench(t)
	b.put(files{"templates/main.yaml": secret("login", "word: {{ randAlphaNum 20 | b64enc }}")})
	b.applyValues("")
	word, generated := b.data("login")["word"], b.live.Addons[0].Rendered.Generated
	redacted, hidden := b.live.Redacted()
	if strings.Contains(string(redacted.JSON()), word) || !slices.Contains(strings.Split(strings.Join(hidden, "\n"), "\n"), word) {
		t.Errorf("want %s only among the hidden lines: %s\n%q", word, redacted.JSON(), hidden)
	}
	if b.live.Addons[0].Rendered.Generated != generated {
		t.Error("Redacted changed its receiver")
	}
	for _, changes := range [][]config.Change{config.Diff(nil, b.live), config.Diff(b.live, nil)} {
		if text := fmt.Sprint(changes); strings.Contains(text, word) || !strings.Contains(text, "rendered.generated") {
			t.Errorf("got %s", text)
		}
	}

	live := b.live
	b.live = redacted
	b.live = testca.Must(b.load(fmt.Sprintf(local, "")))
	if b.expectRevision(1); len(b.warnings) != 1 || !strings.Contains(b.warnings[0], "a viewer") {
		t.Errorf("a viewer is warned of %q", b.warnings)
	}

	b.live = testca.Must(config.Set(live, []string{"addons.shop.rendered.generated=" + password}))
	b.refuses(fmt.Sprintf(local, ""), "`ctl config set addons.shop.rendered.generated=null`")
	b.live = testca.Must(config.Set(b.live, []string{"addons.shop.rendered.generated=null"}))
	if b.applyValues(""); b.data("login")["word"] == word {
		t.Error("the password was not made anew")
	}
}

func FuzzRecords(f *testing.F) {
	f.Add(`{"function":"randAlpha","arguments":"00","places":[{"object":"a","field":"b","after":["c"]}]}` + "\na\\n\\\"b\n")
	f.Add(`{"function":"lookup"}` + "\n" + `{\"apiVersion\":\"v1\",\"kind\":\"Secret\"}` + "\n")
	f.Add("{}\n\n{}")
	f.Fuzz(func(t *testing.T, text string) {
		asValue := records{calls: []call{{Function: "randAscii", value: text}}}
		if back, err := decodeRecords(asValue.encode()); err != nil || !reflect.DeepEqual(back, asValue) {
			t.Errorf("%q comes back as %v: %v", text, back, err)
		}
		if read, err := decodeRecords(text); err == nil {
			if again, err := decodeRecords(read.encode()); err != nil || len(again.calls) != len(read.calls) || len(again.found) != len(read.found) {
				t.Errorf("%v comes back as %v: %v", read, again, err)
			}
		}
	})
}

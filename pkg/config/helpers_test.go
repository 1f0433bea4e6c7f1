package config

import (
	"bytes"
	"errors"
	"flag"
	"io/fs"
	"os"
	"reflect"
	"strings"
	"testing"
)

// minimal takes lines 1 and 2 of a test's file.
const minimal = "name: a\nkubernetesVersion: v1.34.3\n"

// secret stands wherever a value must never reach a message.
const secret = "hunter2"

// TestMain fixes the seed of the property tests, so that a failure repeats. -rapid.seed picks another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// failer is what the helpers need of both testing.T and rapid.T.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func fullFile(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func mustLoad(t failer, text string) *Cluster {
	t.Helper()
	c, err := Load([]byte(text), Options{Filename: "c.yaml"})
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return c
}

func loadWith(text string, files map[string]string) (*Cluster, error) {
	return Load([]byte(text), Options{Filename: "c.yaml", ReadFile: func(name string) ([]byte, error) {
		content, ok := files[name]
		if !ok {
			return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
		}
		return []byte(content), nil
	}})
}

// wantErrors checks that err has exactly the wanted mistakes, in order. Each want is the start of
// a message, with "…" for any text.
func wantErrors(t *testing.T, err error, wants ...string) {
	t.Helper()
	errs, _ := errors.AsType[Errors](err)
	if len(errs) != len(wants) {
		t.Fatalf("got:\n%v\nwant:\n%s", err, strings.Join(wants, "\n"))
	}
	for i, want := range wants {
		rest := errs[i].Error()
		if strings.Contains(rest, secret) || !strings.Contains(rest, "; ") {
			t.Errorf("%q shows a secret, or has no fix", rest)
		}
		for j, part := range strings.Split(want, "…") {
			before, after, found := strings.Cut(rest, part)
			if !found || j == 0 && before != "" {
				t.Errorf("got  %s\nwant %s", errs[i], want)
				break
			}
			rest = after
		}
	}
}

func wantSame(t failer, got, want *Cluster) {
	t.Helper()
	if !bytes.Equal(got.JSON(), want.JSON()) || !reflect.DeepEqual(got, want) {
		t.Fatalf("the clusters differ: %v\ngot  %s\nwant %s", Diff(want, got), got.JSON(), want.JSON())
	}
}

func wantRoundTrips(t failer, c *Cluster) {
	t.Helper()
	wantSame(t, mustLoad(t, string(c.YAML())), c)
	wantSame(t, mustLoad(t, string(c.JSON())), c)
	stored, err := FromJSON(c.JSON())
	if err != nil {
		t.Fatalf("%v", err)
	}
	wantSame(t, stored, c)
}

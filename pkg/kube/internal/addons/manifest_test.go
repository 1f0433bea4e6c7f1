package addons

import (
	"strings"
	"testing"
)

func TestAnExportedObjectIsMadeFitToApply(t *testing.T) {
	o, err := parseObject("app", []byte(`{"apiVersion":"v1","kind":"Secret","big":9007199254740993,
		"data":{"a":"eA==","b":"eA=="},"stringData":{"b":"y"},
		"metadata":{"name":"s","namespace":"n","uid":"1","resourceVersion":"2","managedFields":[],"labels":{"eyewall.io/addon":"other"}}}`))
	if err != nil {
		t.Fatal(err)
	}
	want := `{"apiVersion":"v1","big":9007199254740993,"data":{"a":"eA==","b":"eQ=="},` +
		`"kind":"Secret","metadata":{"labels":{"eyewall.io/addon":"app"},"name":"s"}}`
	if string(o.body) != want || o.ref.String() != "Secret n/s" {
		t.Errorf("got %s as %s\nwant %s", o.ref, o.body, want)
	}
}

func TestMalformedObjectsAreRefused(t *testing.T) {
	const secret = `{"apiVersion":"v1","kind":"Secret",`
	for data, want := range map[string]string{
		`null`:                      "not a JSON object",
		`["hunter2"]`:               "not a JSON object",
		`{"metadata":{"name":"a"}}`: "apiVersion and a kind",
		`{"apiVersion":"a/b/c","kind":"X","metadata":{"name":"a"}}`:        "apiVersion and a kind",
		secret + `"metadata":"hunter2"}`:                                   "metadata.name",
		secret + `"metadata":{"name":"../a"}}`:                             "may not contain",
		secret + `"metadata":{"name":"a","namespace":1}}`:                  "namespace that is not a string",
		secret + `"metadata":{"name":"a","labels":["hunter2"]}}`:           "labels that are not a map",
		secret + `"metadata":{"name":"a"},"stringData":"hunter2"}`:         "not a map",
		secret + `"metadata":{"name":"a"},"stringData":{"a":["hunter2"]}}`: "not a string",

		`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"namespace":"kube-system","name":"eyewall-inventory"}}`: "keeps for itself",
	} {
		_, err := parseObject("app", []byte(data))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", data, err, want)
		}
	}
}

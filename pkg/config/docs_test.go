package config

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

func referencePage(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/cluster-file.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func TestTheReferenceExamplesLoad(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(referencePage(t), -1)
	if len(examples) == 0 {
		t.Fatal("found no examples")
	}
	for _, m := range examples {
		text := m[1]
		if !strings.HasPrefix(text, "name:") {
			text = minimal + text
		}
		if warnings := mustLoad(t, text).Warnings(); len(warnings) > 0 {
			t.Errorf("got %q for:\n%s", warnings, text)
		}
	}
}

func TestTheReferenceNamesEveryField(t *testing.T) {
	page := referencePage(t)
	var visit func(typ reflect.Type)
	visit = func(typ reflect.Type) {
		switch {
		case typ.Kind() == reflect.Slice:
			visit(typ.Elem())
		case typ.Kind() == reflect.Struct && typ.PkgPath() == reflect.TypeFor[Cluster]().PkgPath():
			for _, f := range fieldsOf(typ) {
				if !regexp.MustCompile(`\b` + f.name + `\b`).MatchString(page) {
					t.Errorf("%s of %s is not in the reference", f.name, typ.Name())
				}
				visit(f.typ)
			}
		}
	}
	visit(reflect.TypeFor[Cluster]())
}

package inventory

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
)

func TestAClaimAddsObjectsAndDropsOnlyKeptAddons(t *testing.T) {
	a, b := Ref{Kind: "Secret", Name: "a"}, Ref{Kind: "Secret", Name: "b"}
	got := objects{"changed": {b}, "same": {a}, "removed": {a}, "kept": {a}}.with(Claim{
		Objects: map[string][]Ref{"changed": {a}, "same": {a}, "new": {b}, "empty": nil},
		Kept:    []string{"kept"},
	})
	if want := (objects{"changed": {a, b}, "same": {a}, "removed": {a}, "new": {b}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheSmallestObjectsOfSixteenMebibytesFit(t *testing.T) {
	const smallest = len(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"secret-100000"}}`)
	var refs []Ref
	for i := range (16 << 20) / smallest {
		refs = append(refs, Ref{Kind: "Secret", Name: fmt.Sprint("secret-", i)})
	}
	version, want := bundle.Version{Epoch: 2, Serial: math.MaxUint64}, objects{"big": refs}
	stored, err := encode(version, want)
	if err != nil {
		t.Fatal(err)
	}
	got, err := objectsOf(stored)
	if err != nil || !maps.EqualFunc(got, want, slices.Equal) || versionOf(stored) != version {
		t.Errorf("read back version %v and %d objects, with error %v", versionOf(stored), len(got["big"]), err)
	}
}

func TestDamageIsNoticed(t *testing.T) {
	stored, err := encode(bundle.Version{Epoch: 1, Serial: 1}, objects{"a": {{Kind: "Secret", Name: "a"}}})
	if err != nil {
		t.Fatal(err)
	}
	packed := stored.BinaryData[objectsKey]
	stored.BinaryData[objectsKey] = packed[:len(packed)-1]
	stored.Annotations[serialAnnotation] = "many"
	if _, err := objectsOf(stored); err == nil || versionOf(stored) != (bundle.Version{}) {
		t.Errorf("read version %v, with error %v", versionOf(stored), err)
	}
}

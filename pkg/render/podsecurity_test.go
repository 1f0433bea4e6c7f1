package render

import (
	"testing"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestKubeSystemIsPrivilegedUnlessAUserDefinesIt(t *testing.T) {
	for object, want := range map[string]int{
		`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"kube-system"}}`:                                 0,
		`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"other"}}`:                                       1,
		`{"apiVersion":"a.example/v1","kind":"Rule","metadata":{"name":"kube-system"},"for":{"kind":"Namespace"}}`: 1,
	} {
		addons := []*pb.Addon{{Name: "eyewall"}, {Name: "users", Objects: [][]byte{[]byte(object)}}}
		if err := exemptSystem(addons); err != nil || len(addons[0].GetObjects()) != want {
			t.Errorf("beside %s the core has %q (%v), want %d objects", object, addons[0].GetObjects(), err, want)
		}
	}
}

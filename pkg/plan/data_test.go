package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestAPlanSaysThatDataIsKept(t *testing.T) {
	manifest := strings.Join([]string{
		`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: db, namespace: team}}`,
		`{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}}`,
		`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: db, namespace: team}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: team, annotations: {helm.sh/resource-policy: keep}}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: other, namespace: team, annotations: {helm.sh/resource-policy: delete}}}`,
	}, "\n---\n")
	with := newCluster().accept(plan.Set, fmt.Sprintf("addons=[{name: db, manifest: %q}]", manifest)).past("")
	p := testca.Must(with.propose(plan.Set, "addons=[]")).Plan
	byAction := map[pb.ObjectAction][]string{}
	for _, o := range p.GetObjects() {
		byAction[o.GetAction()] = append(byAction[o.GetAction()], o.GetObject())
	}
	if deleted := byAction[pb.ObjectAction_OBJECT_ACTION_DELETE]; !slices.Equal(deleted, []string{"Secret team/other"}) {
		t.Errorf("the plan deletes %v", deleted)
	}
	said := strings.Join(p.GetConsequences(), "\n")
	for _, object := range []string{"PersistentVolumeClaim team/db", "PersistentVolume disk", "VolumeSnapshot team/db", "Secret team/key"} {
		if !slices.Contains(byAction[pb.ObjectAction_OBJECT_ACTION_KEEP], object) || !strings.Contains(said, object) {
			t.Errorf("the plan does not keep %s, or does not say so: %v", object, p)
		}
	}
	if !strings.HasPrefix(said, "data is kept") || strings.Contains(said, "earlier release") {
		t.Errorf("the plan says %q", said)
	}
}

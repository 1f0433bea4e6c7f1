package plan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

type objectKey struct {
	kind            schema.GroupKind
	namespace, name string
}

func (k objectKey) String() string { return k.kind.Kind + " " + path.Join(k.namespace, k.name) }

type object struct {
	key   objectKey
	addon string
	body  []byte
}

func listObjects(applier *pb.Applier) (list []object, byKey map[objectKey]object, err error) {
	byKey = map[objectKey]object{}
	for _, addon := range applier.GetAddons() {
		for _, body := range addon.GetObjects() {
			var head struct {
				metav1.TypeMeta
				Metadata struct{ Namespace, Name string }
			}
			if err := json.Unmarshal(body, &head); err != nil {
				return nil, nil, fmt.Errorf("read an object of the addon %s: %w", addon.GetName(), err)
			}
			o := object{objectKey{head.GroupVersionKind().GroupKind(), head.Metadata.Namespace, head.Metadata.Name}, addon.GetName(), body}
			list, byKey[o.key] = append(list, o), o
		}
	}
	return list, byKey, nil
}

func (c comparison) compareObjects(before, after *pb.Applier) error {
	old, oldByKey, err := listObjects(before)
	if err != nil {
		return err
	}
	updated, updatedByKey, err := listObjects(after)
	if err != nil {
		return err
	}
	add := func(action pb.ObjectAction, o object, disruptive bool) *pb.ObjectChange {
		change := &pb.ObjectChange{Action: action, Addon: o.addon, Object: o.key.String()}
		c.plan.Objects, c.plan.Disruptive = append(c.plan.Objects, change), c.plan.GetDisruptive() || disruptive
		return change
	}
	for _, o := range updated {
		// A kept object is still there, and others may have changed it.
		if was, existed := oldByKey[o.key]; !existed && !keeps(before, o.addon) {
			add(pb.ObjectAction_OBJECT_ACTION_CREATE, o, false)
		} else if !bytes.Equal(was.body, o.body) {
			change := add(pb.ObjectAction_OBJECT_ACTION_UPDATE, o, o.key.kind.Group == "apps")
			if existed {
				c.sides.updates[change] = [2][]byte{was.body, o.body}
			}
		}
	}
	for _, o := range old {
		if _, stays := updatedByKey[o.key]; stays {
			continue
		}
		if keeps(after, o.addon) || bundle.HoldsOthers(o.key.kind.String()) {
			add(pb.ObjectAction_OBJECT_ACTION_KEEP, o, false)
		} else {
			add(pb.ObjectAction_OBJECT_ACTION_DELETE, o, true)
		}
	}
	return nil
}

func keeps(applier *pb.Applier, name string) bool {
	return slices.ContainsFunc(applier.GetAddons(), func(addon *pb.Addon) bool { return addon.GetName() == name && addon.GetKeep() })
}

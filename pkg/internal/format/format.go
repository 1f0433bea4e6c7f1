// Package format says which format of the state, and of bundles, each field belongs to. A program
// that reads only an older format is never given such a field.
package format

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Newest is the newest format of the state that this release reads. A new cluster gets it. An older
// one goes on writing its own until `ctl upgrade`, so that controllers can be upgraded, and downgraded, one at a time.
const Newest = 9

// NewestBundle is the newest format of bundles that this release's nodelet obeys.
const NewestBundle = 8

// since holds the fields that are newer than format 1: those of commands and of the state by the
// format of the state, and those of bundles by the format of bundles.
var since = map[protoreflect.FullName]uint32{
	"eyewall.storage.v1.Command.raise_format": 2,
	"eyewall.storage.v1.Operation.kind":       2,
	"eyewall.storage.v1.Phase.task":           2,
	"eyewall.storage.v1.Revision.release":     2,

	"eyewall.storage.v1.Command.renew_access":  4,
	"eyewall.storage.v1.Access.awaits_renewal": 4,

	"eyewall.storage.v1.Command.step_maintenance":  6,
	"eyewall.storage.v1.Command.step_rebuild":      6,
	"eyewall.storage.v1.Operation.maintenance":     6,
	"eyewall.storage.v1.Operation.defragmentation": 6,
	"eyewall.storage.v1.Operation.rebuild":         6,
	"eyewall.storage.v1.Controller.rebuilding":     6,

	"eyewall.storage.v1.Command.step_bars":        7,
	"eyewall.storage.v1.Key.unshared":             7,
	"eyewall.storage.v1.RemovedNode.bar_end_time": 7,
	"eyewall.storage.v1.RemovedNode.unbarred":     7,
	"eyewall.storage.v1.RemovedNode.compromised":  7,

	"eyewall.v1.Kubelet.bootstrap_certificate": 7,
	"eyewall.v1.Applier.approve_outsiders":     7,
	"eyewall.v1.Applier.barred_names":          7,

	"eyewall.storage.v1.Target.issuers":       7,
	"eyewall.storage.v1.Phase.wait":           7,
	"eyewall.storage.v1.Rotation.urgent":      7,
	"eyewall.storage.v1.AmendRotation.urgent": 7,

	"eyewall.storage.v1.Command.record_kubeconfig": 7,
	"eyewall.storage.v1.Command.record_calls":      7,
	"eyewall.storage.v1.State.kubeconfigs":         7,
	"eyewall.storage.v1.Access.kubernetes_groups":  7,
	"eyewall.v1.AuditEntry.kind":                   7,
	"eyewall.v1.AuditEntry.method":                 7,
	"eyewall.v1.AuditEntry.source":                 7,
	"eyewall.v1.AuditEntry.count":                  7,
	"eyewall.v1.AuditEntry.last_time":              7,

	"eyewall.storage.v1.Command.answer_leak":     7,
	"eyewall.storage.v1.Command.step_rotate_all": 7,
	"eyewall.storage.v1.Operation.rotate_all":    7,
	"eyewall.storage.v1.State.leaked_by":         7,
	"eyewall.storage.v1.State.distrust":          7,

	"eyewall.storage.v1.State.adoption": 8,
	"eyewall.storage.v1.Target.stage":   8,
	"eyewall.v1.Spec.adoption":          8,

	"eyewall.v1.Addon.takes_over": 8,

	"eyewall.storage.v1.Access.durable_key_hash":        9,
	"eyewall.storage.v1.Key.earlier_cross_certificates": 9,

	"eyewall.v1.Spec.soak": 2,

	"eyewall.v1.Spec.registries":            3,
	"eyewall.v1.Requirements.registries":    3,
	"eyewall.v1.Requirements.sandbox_image": 3,

	"eyewall.v1.Requirements.pod_ranges":     3,
	"eyewall.v1.Requirements.service_ranges": 3,
	"eyewall.v1.Requirements.ipvs_scheduler": 3,
	"eyewall.v1.Requirements.host_resolvers": 4,
	"eyewall.v1.Requirements.virtual_ip":     6,

	"eyewall.v1.RoutedNetwork.mtu": 4,

	"eyewall.v1.Addon.depends_on":       5,
	"eyewall.v1.Addon.ignore":           5,
	"eyewall.v1.Addon.chart_revision":   5,
	"eyewall.v1.Addon.judge_every_kind": 5,

	"eyewall.v1.Spec.reboot":           6,
	"eyewall.v1.Spec.virtual_ip":       6,
	"eyewall.v1.Spec.etcd_data":        6,
	"eyewall.v1.Spec.yield_virtual_ip": 6,
}

// Of returns the oldest format that has every field which is set in a command, a state or a Spec.
func Of(message proto.Message) uint32 {
	needed := uint32(1)
	walk(message, func(step protopath.Step) {
		if step.Kind() == protopath.FieldAccessStep {
			needed = max(needed, since[step.FieldDescriptor().FullName()])
		}
	})
	return needed
}

// HasUnknown reports whether a message holds a field that this release does not know.
func HasUnknown(message proto.Message) (found bool) {
	walk(message, func(step protopath.Step) { found = found || step.Kind() == protopath.UnknownAccessStep })
	return found
}

func walk(message proto.Message, visit func(protopath.Step)) {
	// Range fails only if the function does.
	_ = protorange.Range(message.ProtoReflect(), func(path protopath.Values) error {
		visit(path.Index(-1).Step)
		return nil
	})
}

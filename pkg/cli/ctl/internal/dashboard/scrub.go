package dashboard

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
)

// identifiers are the fields that Eyewall itself fills or checks, and that links are made of. Every other text is scrubbed, so a
// field that is added later is too.
var identifiers = []protoreflect.FullName{
	"eyewall.v1.Node.name", "eyewall.v1.Node.id", "eyewall.v1.Node.pool", "eyewall.v1.Node.addresses", "eyewall.v1.Node.join_token_id",
	"eyewall.v1.WatchClusterResponse.removed_nodes", "eyewall.v1.Status.name", "eyewall.v1.Status.leader", "eyewall.v1.Controller.name",
	"eyewall.v1.Problem.node", "eyewall.v1.EtcdMemberStatus.name", "eyewall.v1.CertificateStatus.node", "eyewall.v1.Component.name",
	"eyewall.v1.Component.state", "eyewall.v1.Operation.kind", "eyewall.v1.KeyLifetime.name",
	"eyewall.v1.Course.done", "eyewall.v1.Course.changing", "eyewall.v1.Course.pending", "eyewall.v1.AddonStatus.name",
	"eyewall.v1.Repair.addon",
}

// scrubber blanks what is shaped like a secret, and any that it is told of. It replaces characters that hide or reorder text.
type scrubber struct{ blank func(string) string }

func newScrubber(secrets []string) scrubber { return scrubber{describe.Scrubber(secrets)} }

func (s scrubber) text(text string) string {
	var plain strings.Builder
	describe.Printf(&plain, "%s", s.blank(text))
	return plain.String()
}

// message scrubs in place.
func (s scrubber) message(m proto.Message) {
	// Thousands of nodes say the same few things.
	seen := map[string]string{}
	scrubTexts(m.ProtoReflect(), func(text string) string {
		if _, known := seen[text]; !known {
			seen[text] = s.text(text)
		}
		return seen[text]
	})
}

func scrubTexts(m protoreflect.Message, scrub func(string) string) {
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch kind := field.Kind(); {
		case field.IsMap():
			// No page shows one.
			m.Clear(field)
		case kind == protoreflect.MessageKind && field.IsList():
			for i := range value.List().Len() {
				scrubTexts(value.List().Get(i).Message(), scrub)
			}
		case kind == protoreflect.MessageKind:
			scrubTexts(value.Message(), scrub)
		case kind != protoreflect.StringKind, slices.Contains(identifiers, field.FullName()):
		case field.IsList():
			scrubLines(value.List(), scrub)
		default:
			m.Set(field, protoreflect.ValueOfString(scrub(value.String())))
		}
		return true
	})
}

// scrubLines takes them as one text, since a key spans many.
func scrubLines(list protoreflect.List, scrub func(string) string) {
	lines := make([]string, list.Len())
	for i := range lines {
		lines[i] = list.Get(i).String()
	}
	list.Truncate(0)
	for line := range strings.SplitSeq(scrub(strings.Join(lines, "\n")), "\n") {
		list.Append(protoreflect.ValueOfString(line))
	}
}

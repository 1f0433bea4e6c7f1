package progress

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Controllers and nodelets of every release say what is wrong in words alone, so this file reads those. Words that it does not know
// cost only detail: the row names the component, and the words themselves appear once they are late.

// place is where a host is on its way up, in the order in which it passes them.
type place int

const (
	atNodelet place = iota
	atKubelet
	atEtcd
	atAPIServer
	atTheRest
	atNode
	arrived
)

// wait is one thing that is in the way.
type wait struct {
	// subject is the name of a row, or else one of the constants below.
	subject string
	// node and component are set if the cluster named them.
	node, component string
	place           place
	// words are plain, and cause is raw.
	words, cause string
	// grace, if it is set, marks a likely fault. It is shown after this long, whatever else goes on.
	grace time.Duration
	// expected waits take as long as they take, and are never late.
	expected bool
	// news is true if the words deserve a line of their own, once they last.
	news bool
	// joining is true if the leader is making the host a member, and nothing need be wrong on it.
	joining bool
	// queued is true if it waits for others.
	queued bool
}

// Subjects that are no node. A node's name has no space.
const (
	workers = "the workers"
	addons  = "the addons"
	other   = "the cluster"
	silence = "the controllers"
)

const applying = "applying its configuration"

var (
	// rawError matches what libraries and servers say, as opposed to Eyewall.
	rawError = regexp.MustCompile(`\b[45]\d\d [A-Z]|\bEOF\b|(?i:connection re(fused|set)|deadline exceeded|timed out|timeout|rpc error|` +
		`dial tcp|tls:|x509:|forbidden|unauthorized|https?://|etcdserver:|no route to host|error)`)
	// lasting matches what waiting seldom mends.
	lasting = regexp.MustCompile(`exited|kubelet failed|not started, because|evicted|ErrImage|ImagePull|InvalidImageName|CrashLoop|` +
		`it is tried again|mend the cause|count towards quorum`)
	// working matches the work that nodelet reports in place of an error, such as "stopping the old etcd".
	working   = regexp.MustCompile(`^[A-Za-z]+ing\b`)
	onNode    = regexp.MustCompile(`(?s)^(\S+) on ([^\s:]+): (.*)$`)
	ofAddon   = regexp.MustCompile(`(?s)^([^\s:]+): (.*)$`)
	ofInner   = regexp.MustCompile(`(?s)^operation \d+ \(([^)]*)\): (.*)$`)
	hostsDone = regexp.MustCompile(` \((\d+) of (\d+) hosts done\)$`)
	number    = regexp.MustCompile(`\b\d[\d.]*[a-z]{0,2}\b`)
	// clause matches the reasons of an operation that do not follow "waiting for".
	clause = regexp.MustCompile(`^(no controller's|only \d+ of|the nodelets of \d+|operation \d+ \(.*\) goes first)`)
)

// head returns the words before the first detail or advice.
func head(text string) string {
	text, _, _ = strings.Cut(text, ": ")
	text, _, _ = strings.Cut(text, "; ")
	return text
}

// plain returns Eyewall's own words whole, and only the head of those that quote an error.
func plain(text string) string {
	if rawError.MatchString(text) {
		return head(text)
	}
	return text
}

// ofHost reads a problem of one node.
func ofHost(p *pb.Problem) wait {
	component, message := p.GetComponent(), p.GetMessage()
	w := wait{subject: p.GetNode(), node: p.GetNode(), component: component, cause: health.Describe(p), place: atTheRest}
	says := func(prefix string) bool { return strings.HasPrefix(message, prefix) }
	switch component {
	case bundle.Nodelet, bundle.Runtime:
		w.place = atNodelet
	case bundle.Kubelet:
		w.place = atKubelet
	case bundle.Etcd:
		w.place = atEtcd
	case bundle.APIServer:
		w.place = atAPIServer
	}
	switch {
	case component != bundle.Nodelet && lasting.MatchString(message):
		w.words, w.grace = component+" has failed", faultGrace
		w.joining = component == bundle.ControlPlaneD || strings.Contains(message, "`ctl ") && component == bundle.Etcd
	case says("Downloading "):
		w.words, w.news = "d"+message[1:], true
	case says("waiting for the image "):
		w.words, w.grace = head(message), imageGrace
	case says("not connected"), says("fell silent"):
		w.words, w.grace = "waiting for nodelet to connect", absenceGrace
	case says("has not yet applied"):
		w.words = applying
	case component == bundle.Nodelet && working.MatchString(message):
		if w.words = plain(message); w.words != message {
			w.grace = retryGrace
		}
	case component == bundle.Nodelet:
		w.words, w.grace = "cannot apply its configuration", faultGrace
	case component == bundle.Runtime:
		w.words, w.grace = "waiting for the container runtime", faultGrace
	case component == bundle.ControlPlaneD:
		w.words, w.joining = "joining the other controllers", true
		if says("does not answer") {
			w.words, w.grace = "waiting for controlplane-d to answer", absenceGrace
		} else if says("is being removed") {
			w.words = "leaving raft and etcd"
		}
	case says("waits to be added"):
		w.words, w.joining, w.queued = "waiting for its turn to join etcd", true, true
	case says("is a learner"):
		w.words, w.joining = "joining etcd", true
	case says("is being rebuilt"), says("is restarting as"):
		w.words, w.joining = "etcd "+message, true
	case says("its Node"):
		w.words, w.place = "waiting for its Node to be Ready", atNode
	case says("has yet to get a certificate"):
		w.words = "renewing the kubelet's certificate"
	case says("has only just started"):
		w.words = "checking that " + component + " stays up"
	case component == bundle.Soak:
		w.words, w.expected = "soaking", true
	case component == bundle.Kubelet:
		w.words = "starting the kubelet"
	case slices.Contains([]string{bundle.Etcd, bundle.APIServer, bundle.ControllerManager, bundle.Scheduler}, component):
		w.words, w.joining = "starting "+component, message == "is starting"
	default:
		w.words = "running the " + component + " check"
	}
	return w
}

func ofAnAddon(s Snapshot, name, message string) wait {
	w := wait{subject: addons, component: name, words: "waiting for the addon " + name, cause: name + ": " + message}
	if lasting.MatchString(message) || slices.ContainsFunc(s.Status.GetComponents(), func(c *pb.Component) bool {
		return c.GetName() == name && c.GetState() == "failed"
	}) {
		w.grace = retryGrace
	}
	return w
}

// ofOperation reads what an operation waits for.
func ofOperation(s Snapshot, op *pb.Operation) wait {
	text := hostsDone.ReplaceAllString(op.GetWaitingFor(), "")
	inner := text
	if m := ofInner.FindStringSubmatch(text); m != nil {
		inner = m[2]
	}
	if m := onNode.FindStringSubmatch(inner); m != nil {
		w := ofHost(&pb.Problem{Component: m[1], Node: m[2], Message: m[3]})
		w.news = true
		return w
	}
	if m := ofAddon.FindStringSubmatch(inner); m != nil {
		w := ofAnAddon(s, m[1], m[2])
		w.news = true
		return w
	}
	w := wait{subject: other, component: head(inner), words: "waiting for " + plain(inner), cause: text, news: true}
	if clause.MatchString(inner) {
		w.words = "waiting, since " + plain(inner)
	}
	// Neither of these hides anything, and both may last for hours.
	w.expected = op.GetState() == pb.OperationState_OPERATION_STATE_QUEUED || op.GetState() == pb.OperationState_OPERATION_STATE_WAITING
	if m := hostsDone.FindStringSubmatch(op.GetWaitingFor()); m != nil && len(m[2]) > 1 {
		// From ten hosts on, the count says enough.
		w.news = false
	}
	return w
}

// waitsOf returns all that is in the way, causes first.
func waitsOf(s Snapshot) (waits []wait) {
	if s.Awaited != "" {
		return []wait{{subject: other, component: head(s.Awaited), words: "waiting, since " + plain(s.Awaited), cause: s.Awaited, news: true}}
	}
	if s.Operation.GetWaitingFor() != "" {
		waits = append(waits, ofOperation(s, s.Operation))
	}
	for _, p := range s.Blockers {
		w := wait{subject: other, component: p.GetComponent(), cause: health.Describe(p), place: arrived}
		switch component := p.GetComponent(); {
		case p.GetNode() != "":
			w = ofHost(p)
		case component == "nodes":
			w.cause = ""
			if joined := int(s.Status.GetNodes().GetEnrolled()); joined < s.Nodes {
				w.words, w.cause, w.news = fmt.Sprintf("waiting for more nodes to join: %d of %d have", joined, s.Nodes), health.Describe(p), true
			}
		case strings.HasPrefix(component, "operation ") && !strings.HasPrefix(p.GetMessage(), "paused"):
		case isAddon(s.Status, component):
			w = ofAnAddon(s, component, p.GetMessage())
		default:
			// The rest are verdicts on the whole cluster, such as an alarm of etcd's or a paused change.
			w.grace = faultGrace
		}
		if w.cause != "" {
			waits = append(waits, w)
		}
	}
	for i, w := range waits {
		if w.node != "" && !isController(s.Status, w.node) {
			waits[i].subject = workers
		}
	}
	return waits
}

func isController(status *pb.Status, name string) bool {
	return slices.ContainsFunc(status.GetControllers(), func(c *pb.Controller) bool { return c.GetName() == name })
}

func isAddon(status *pb.Status, name string) bool {
	owner, _, _ := strings.Cut(name, ".")
	return owner == bundle.CoreAddon || slices.ContainsFunc(status.GetComponents(), func(c *pb.Component) bool { return c.GetName() == name })
}

package dashboard

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// logLines is as many as `ctl logs` gives.
const logLines = 200

type nodeView struct {
	*pb.Node
	Badge          badge
	Labels, Taints []string
	Parts          []part
	Spaces         []spaceBar
	Certificates   timeline
	// Logs are the components that may have one. Log is nil until one is chosen.
	Logs []string
	Log  *log
}

// part is a process on a host.
type part struct {
	*pb.ComponentStatus
	Badge badge
}

type spaceBar struct {
	// Path is empty for the memory.
	Path        string
	Used, Total uint64
	Fill        tone
}

type log struct {
	Component string
	Previous  bool
	Lines     []string
	Error     string
}

func nodePage(v *visit) (any, error) {
	name := v.request.PathValue("node")
	answer, err := ask(v, "host", v.snapshot, func(ctx context.Context, s *session) (*pb.GetHostResponse, error) { return s.host(ctx, name) })
	if err != nil {
		return nil, err
	}
	node := answer.GetNode()
	v.title = node.GetName()
	n := nodeView{Node: node, Labels: answer.GetLabels(), Taints: answer.GetTaints(), Logs: verdict.LogsOf(node)}
	if component := v.query("log"); component != "" && v.operates() {
		n.Log = v.log(node.GetName(), component, v.query("previous") != "")
	}
	n.Badge = v.now(nodeBadge(verdict.NodeState(node)))
	for _, component := range node.GetComponents() {
		state := badge{bad, "Unhealthy"}
		if !node.GetConnected() {
			// This is its last report.
			state = unknownBadge()
		} else if component.GetHealthy() {
			state = badge{good, "Healthy"}
		}
		n.Parts = append(n.Parts, part{component, v.now(state)})
	}
	for _, space := range append([]*pb.Space{node.GetHost().GetMemory()}, node.GetHost().GetDisks()...) {
		if total := space.GetTotalBytes(); total > 0 {
			bar := spaceBar{Path: space.GetPath(), Used: total - min(total, space.GetAvailableBytes()), Total: total, Fill: busy}
			// By default a kubelet collects images from there on.
			if bar.Used > total/100*85 {
				bar.Fill = warning
			}
			n.Spaces = append(n.Spaces, bar)
		}
	}
	for _, certificate := range answer.GetCertificates() {
		n.Certificates.Rows = append(n.Certificates.Rows, v.certificateRow(certificate, time.Now()))
	}
	return n, nil
}

// log reads once, and only for the page's stream, since every reading counts in the audit log.
func (v *visit) log(node, component string, previous bool) *log {
	l := &log{Component: component, Previous: previous, Error: "Reading…"}
	if !v.streams {
		return l
	}
	answer, err := ask(v, "log", nil, func(ctx context.Context, s *session) (*pb.GetLogsResponse, error) {
		request := &pb.GetLogsRequest{Node: node, Component: component, Lines: logLines, Previous: previous, WithoutSecrets: !s.older}
		response, err := s.client.GetLogs(ctx, request)
		if verdict.Unanswered(err) {
			// Most likely it is the node that does not answer, and the rest of the page is as good as before.
			return nil, errors.New(status.Convert(err).Message())
		}
		return response, err
	})
	if err == nil {
		l.Lines, l.Error = answer.GetLines(), ""
	} else if !errors.Is(err, errAsking) {
		l.Error = sentence(status.Convert(err).Message())
	}
	return l
}

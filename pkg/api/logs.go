package api

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	defaultLogLines = 200
	// peerLogWait is long for an answer from memory, and leaves the caller time for the journal.
	peerLogWait = 3 * time.Second
)

func (c *clusterService) GetLogs(ctx context.Context, request *pb.GetLogsRequest) (*pb.GetLogsResponse, error) {
	node, err := findNode(c.Store.State(), request.GetNode())
	if err != nil {
		return nil, err
	}
	if len(request.GetComponent()) > validation.DNS1123SubdomainMaxLength {
		return nil, refusal.InvalidField("component", "no component has so long a name; `ctl node describe` lists them")
	}
	asked := &pb.LogRequest{
		Component: request.GetComponent(), Lines: cmp.Or(request.GetLines(), defaultLogLines), Previous: request.GetPrevious(),
	}
	fetch := callOf(ctx).term.FetchLog
	if asked.GetComponent() == bundle.ControlPlaneD {
		fetch = c.fetchDaemonLog
	}
	lines, err := fetch(ctx, node, asked)
	if request.GetWithoutSecrets() {
		lines = callOf(ctx).term.WithoutSecrets(lines)
	}
	return &pb.GetLogsResponse{Lines: lines}, err
}

// fetchDaemonLog asks a controlplane-d itself. For one that is down, and for its earlier runs, nodelet reads the journal.
func (c *clusterService) fetchDaemonLog(ctx context.Context, node *storage.Node, request *pb.LogRequest) ([]string, error) {
	term := callOf(ctx).term
	switch {
	case node.GetController() == nil:
		return nil, refusal.NotFound.Errorf("%s is a worker, and only controllers run %s", node.GetName(), bundle.ControlPlaneD)
	case request.GetPrevious():
		return term.FetchLog(ctx, node, request)
	case node.GetName() == term.Name:
		return c.ownLines(request.GetLines()), nil
	}
	asking, cancel := context.WithTimeout(ctx, peerLogWait)
	defer cancel()
	peer := pb.NewPeerLogServiceClient(c.Peers.To(state.ServerAddress(node)))
	response, unanswered := peer.ReadLog(asking, &pb.ReadLogRequest{Lines: request.GetLines()})
	if unanswered == nil {
		return response.GetLines(), nil
	}
	lines, err := term.FetchLog(ctx, node, request)
	if err != nil {
		return nil, refusal.Precondition.Errorf("%s on %s is down or of an older release (%s), and its nodelet cannot help: %v",
			bundle.ControlPlaneD, node.GetName(), status.Convert(unanswered).Message(), err)
	}
	return lines, nil
}

func (o Options) ownLines(most uint32) []string {
	if o.OwnLog == nil {
		return nil
	}
	lines := o.OwnLog.Lines()
	return lines[max(0, len(lines)-int(most)):]
}

type peerLogService struct {
	pb.UnsafePeerLogServiceServer
	Options
}

func (p *peerLogService) ReadLog(_ context.Context, request *pb.ReadLogRequest) (*pb.ReadLogResponse, error) {
	return &pb.ReadLogResponse{Lines: p.ownLines(request.GetLines())}, nil
}

func (*nodeService) SendLogs(ctx context.Context, request *pb.SendLogsRequest) (*pb.SendLogsResponse, error) {
	call := callOf(ctx)
	call.term.AnswerLog(call.caller.ID, request)
	return &pb.SendLogsResponse{}, nil
}

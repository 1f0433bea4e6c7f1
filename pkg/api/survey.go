package api

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// beatAfter is half the leader's tick, so that each tick of a quiet cluster sends a message, even after one that came late.
const beatAfter = 500 * time.Millisecond

type surveyService struct {
	pb.UnsafeSurveyServiceServer
	cluster *clusterService
}

func (v *surveyService) WatchCluster(_ *pb.WatchClusterRequest, stream pb.SurveyService_WatchClusterServer) error {
	ctx := stream.Context()
	term := callOf(ctx).term
	var sent sentCluster
	var verified time.Time
	return term.FollowClosely(ctx, func() (bool, error) {
		survey := term.Survey()
		status, err := v.cluster.statusOf(term, survey)
		if err != nil {
			return false, err
		}
		overview := &pb.Overview{Status: status, Etcd: survey.Etcd, Serial: survey.State.GetSerial()}
		overview.Addons, overview.AddonRepairs = survey.Addons()
		news := sent.update(overview, survey)
		if time.Since(verified) >= beatAfter {
			// A leader that is cut off goes on hearing some nodes, and would show them as well.
			verified = time.Now()
			if err := term.Store.Verify(ctx); err != nil {
				return false, err
			}
		} else if proto.Size(news) == 0 {
			return false, nil
		}
		return false, sendInPieces(news, stream.Send)
	})
}

// sendInPieces leaves all but nodes for the last piece.
func sendInPieces(news *pb.WatchClusterResponse, send func(*pb.WatchClusterResponse) error) error {
	for len(news.GetNodes()) > maxPage {
		if err := send(&pb.WatchClusterResponse{Nodes: news.GetNodes()[:maxPage], More: true}); err != nil {
			return err
		}
		news.Nodes = news.GetNodes()[maxPage:]
	}
	return send(news)
}

// sentCluster is what the receiver of a stream holds.
type sentCluster struct {
	overview *pb.Overview
	nodes    map[string]outline
	// surveyed tells the survey that they are from. Surveys share their nodes until the state or a report changes.
	surveyed *health.Node
}

// outline is all of a node that is sent and can change. Comparing thousands of these costs little.
type outline struct {
	id, pool, addresses, message, version string
	connected, applied, healthy, ready    bool
	revision                              uint32
	lastSeen                              time.Time
}

func outlineOf(n *pb.Node) outline {
	return outline{
		id: n.GetId(), pool: n.GetPool(), addresses: strings.Join(n.GetAddresses(), " "), message: n.GetMessage(),
		version: n.GetNodeletVersion(), revision: n.GetRevision(), lastSeen: n.GetLastSeenTime().AsTime(),
		connected: n.GetConnected(), applied: n.GetApplied(), healthy: n.GetHealthy(), ready: n.GetReady(),
	}
}

// update returns what differs, and takes that as sent.
func (s *sentCluster) update(overview *pb.Overview, survey *health.Survey) *pb.WatchClusterResponse {
	news := &pb.WatchClusterResponse{}
	if !proto.Equal(overview, s.overview) {
		s.overview, news.Overview = overview, overview
	}
	if s.surveyed == &survey.Nodes[0] {
		return news
	}
	if s.surveyed = &survey.Nodes[0]; s.nodes == nil {
		s.nodes = make(map[string]outline, len(survey.Nodes))
	}
	for i := range survey.Nodes {
		node := survey.Show(&survey.Nodes[i])
		if now := outlineOf(node); now != s.nodes[node.GetName()] {
			node.Components, node.Repairs, node.Conditions, node.Host, node.Boot = nil, nil, nil, nil, nil
			s.nodes[node.GetName()], news.Nodes = now, append(news.Nodes, node)
		}
	}
	if len(s.nodes) > len(survey.Nodes) {
		for name := range s.nodes {
			if survey.Node(name) == nil {
				delete(s.nodes, name)
				news.RemovedNodes = append(news.RemovedNodes, name)
			}
		}
	}
	return news
}

func (*surveyService) GetCourse(ctx context.Context, request *pb.GetCourseRequest) (*pb.GetCourseResponse, error) {
	survey := callOf(ctx).term.Survey()
	op := survey.State.Operation(request.GetId())
	if op == nil {
		return nil, refusal.NotFound.Errorf("there is no operation %d; `ctl operation list` shows those that are kept", request.GetId())
	}
	return &pb.GetCourseResponse{Operation: survey.Operation(op), Course: survey.Course(op)}, nil
}

func (*surveyService) GetHost(ctx context.Context, request *pb.GetHostRequest) (*pb.GetHostResponse, error) {
	survey := callOf(ctx).term.Survey()
	record, err := findNode(survey.State, request.GetName())
	if err != nil {
		return nil, err
	}
	cluster, err := survey.Resolver.Newest(survey.State)
	if err != nil {
		return nil, err
	}
	node := survey.Node(record.GetName())
	response := &pb.GetHostResponse{Node: survey.Show(node)}
	if node.Connected {
		response.Certificates = node.Report.GetCertificates()
	}
	pool, _ := cluster.Pool(record.GetPool())
	for key, value := range pool.Labels {
		response.Labels = append(response.Labels, key+"="+value)
	}
	for _, taint := range pool.Taints {
		response.Taints = append(response.Taints, taint.Key+"="+taint.Value+":"+taint.Effect)
	}
	slices.Sort(response.GetLabels())
	slices.Sort(response.GetTaints())
	return response, nil
}

func (v *surveyService) GetDiff(ctx context.Context, request *pb.GetDiffRequest) (*pb.GetDiffResponse, error) {
	s := v.cluster.Store.State()
	return inTurn(ctx, v.cluster.planning, func() (*pb.GetDiffResponse, error) {
		var sides []*config.Cluster
		for _, number := range []uint32{request.GetFromRevision(), request.GetToRevision()} {
			if s.GetRevisions()[number] == nil {
				return nil, refusal.NotFound.Errorf("there is no revision %d; `ctl history` shows those that are kept", number)
			}
			side, err := v.cluster.Resolver.Config(s, number)
			if err != nil {
				return nil, err
			}
			sides = append(sides, side)
		}
		return &pb.GetDiffResponse{Fields: plan.Compare(sides[0], sides[1])}, nil
	})
}

func (*surveyService) GetLifetimes(ctx context.Context, request *pb.GetLifetimesRequest) (*pb.GetLifetimesResponse, error) {
	survey := callOf(ctx).term.Survey()
	lifetimes, err := survey.KeyLifetimes()
	return &pb.GetLifetimesResponse{Keys: lifetimes, Certificates: survey.CertificateGroups(request.GetSearch())}, err
}

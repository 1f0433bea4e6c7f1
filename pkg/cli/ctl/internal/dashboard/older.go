package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// This file gets what it can from a leader of a release without SurveyService. One dashboard shows clusters of several releases.

// pollPause is as near to a stream as is fair to a leader that must list every node each time.
const pollPause = time.Second

// errOlder stands for whatever such a leader cannot say.
var errOlder = status.Error(codes.Unimplemented, "the cluster's leader is of a release that cannot show this; upgrade the controllers")

func (f *feed) poll(ctx context.Context, c *client.Client, heard func(*pb.Overview, *fleet, bool)) error {
	var secrets []string
	var revision uint32
	var leader string
	for serial := uint64(1); ; serial++ {
		current, err := c.GetStatus(ctx, &pb.GetStatusRequest{})
		if err != nil {
			return err
		}
		// The calls pass from one leader to the next unnoticed, and the next may have a stream.
		now := fmt.Sprint(current.GetStatus().GetLeader(), verdict.Releases(current.GetStatus()))
		if leader = cmp.Or(leader, now); leader != now {
			return status.Error(codes.Unavailable, "the leader or its release has changed")
		}
		if current.GetStatus().GetRevision() != revision {
			// Such a leader blanks nothing, so the config's secrets are looked for here. A viewer's config has none.
			config, err := c.Config(ctx)
			if err != nil {
				return err
			}
			_, hidden := config.Cluster.Redacted()
			secrets, revision = slices.Compact(slices.Sorted(slices.Values(append(hidden, secrets...)))), config.Revision
			f.scrub = newScrubber(secrets)
		}
		news := &pb.WatchClusterResponse{Overview: &pb.Overview{Status: current.GetStatus(), Serial: serial}}
		if news.Nodes, err = c.Nodes(ctx); err != nil {
			return err
		}
		f.scrub.message(news)
		if heard(news.GetOverview(), new(fleet).with(news.GetNodes(), nil), true); !watch.Sleep(ctx, pollPause) {
			return ctx.Err()
		}
	}
}

func (s *session) course(ctx context.Context, id uint32) (*pb.GetCourseResponse, error) {
	if !s.older {
		return s.client.Survey().GetCourse(ctx, &pb.GetCourseRequest{Id: id})
	}
	response, err := s.client.GetOperation(ctx, &pb.GetOperationRequest{Id: id})
	op, course := response.GetOperation(), &pb.Course{}
	switch {
	case op.GetEndTime() != nil, op.GetState() == pb.OperationState_OPERATION_STATE_REVERTING:
	case op.GetState() == pb.OperationState_OPERATION_STATE_PAUSED:
		course.Controls = []pb.Control{pb.Control_CONTROL_RESUME, pb.Control_CONTROL_ABORT}
	default:
		course.Controls = []pb.Control{pb.Control_CONTROL_PAUSE, pb.Control_CONTROL_ABORT}
	}
	return &pb.GetCourseResponse{Operation: op, Course: course}, err
}

func (s *session) host(ctx context.Context, name string) (*pb.GetHostResponse, error) {
	if !s.older {
		return s.client.Survey().GetHost(ctx, &pb.GetHostRequest{Name: name})
	}
	response, err := s.client.GetNode(ctx, &pb.GetNodeRequest{Name: name})
	if err != nil {
		return nil, err
	}
	list, err := s.client.Certificates(ctx)
	return &pb.GetHostResponse{Node: response.GetNode(), Certificates: slices.DeleteFunc(list.GetCertificates(),
		func(c *pb.CertificateStatus) bool { return c.GetNode() != name })}, err
}

func (s *session) diff(ctx context.Context, from, to uint32) (*pb.GetDiffResponse, error) {
	if s.older {
		return nil, errOlder
	}
	return s.client.Survey().GetDiff(ctx, &pb.GetDiffRequest{FromRevision: from, ToRevision: to})
}

func (s *session) lifetimes(ctx context.Context, search string) (*pb.GetLifetimesResponse, error) {
	if s.older {
		return nil, errOlder
	}
	return s.client.Survey().GetLifetimes(ctx, &pb.GetLifetimesRequest{Search: search})
}

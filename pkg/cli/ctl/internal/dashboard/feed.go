package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// silence is how long a stream is believed. A leader sends every second.
	silence = 3 * time.Second
	// firstWait is for the first message, which has every node.
	firstWait  = 15 * time.Second
	retryPause = 250 * time.Millisecond
	// Credentials that are refused are read and tried again ever more seldom, since each try is an entry in the audit log.
	firstReopen = time.Second
	lastReopen  = 30 * time.Second
)

var (
	errSilent   = status.Error(codes.Unavailable, "the leader has fallen silent")
	errReplaced = errors.New("the credentials have been replaced")
)

// feed follows one cluster. Only run sets its fields.
type feed struct {
	cluster Cluster
	warn    func(error)
	latest  watch.Value[*snapshot]
	notify  func()

	holder identity.Identity
	scrub  scrubber
}

func newFeed(cluster Cluster, warn func(error), notify func()) *feed {
	f := &feed{cluster: cluster, warn: warn, notify: notify, scrub: newScrubber(nil)}
	f.latest.Set(&snapshot{link: connecting, fleet: &fleet{}})
	return f
}

func (f *feed) publish(s *snapshot) {
	f.latest.Set(s)
	f.notify()
}

func (f *feed) lose(how link, err error) {
	f.publish(f.latest.Get().lost(how, f.scrub.text(status.Convert(err).Message())))
}

// run reads the credentials again after a refusal, since another ctl may have renewed them.
func (f *feed) run(ctx context.Context) {
	for pause := firstReopen; ; pause = min(2*pause, lastReopen) {
		began := time.Now()
		err := f.connect(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errReplaced):
			// All that is known may be of another cluster.
			f.publish(&snapshot{link: connecting, fleet: &fleet{}})
			continue
		}
		if f.lose(failed, err); f.latest.Get().heard.After(began) {
			pause = firstReopen
		}
		if !watch.Sleep(ctx, pause) {
			return
		}
	}
}

// connect returns what waiting will not mend, or errReplaced once the file has other credentials.
func (f *feed) connect(ctx context.Context) error {
	if info, err := os.Stat(f.cluster.Path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file", f.cluster.Path)
	}
	opened := f.whose()
	c, err := client.OpenRenewing(f.cluster.Path, f.warn, f.cluster.Servers...)
	if err != nil {
		return err
	}
	defer c.Close()
	named := *f.latest.Get()
	f.holder, named.holder = c.Holder(), c.Holder()
	f.publish(&named)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return f.followLeaders(ctx, c) })
	group.Go(func() error {
		for watch.Sleep(ctx, beat) {
			if now := f.whose(); now != "" && now != opened {
				return errReplaced
			}
		}
		return nil
	})
	return group.Wait()
}

// whose returns what stays the same when credentials are renewed, or "" if they cannot be read.
func (f *feed) whose() string {
	credentials, err := identity.ReadCredentials(f.cluster.Path)
	if err != nil {
		return ""
	}
	holder, _ := credentials.Identity() // Reading has checked it.
	return fmt.Sprint(credentials.Cluster, holder.ID, credentials.Servers)
}

func (f *feed) followLeaders(ctx context.Context, c *client.Client) error {
	for again := true; again; again = watch.Sleep(ctx, retryPause) {
		current, err := verdict.ReadStatus(ctx, c)
		switch {
		case err != nil && verdict.Unanswered(err):
			f.lose(unreachable, err)
		case err != nil:
			return err
		case current.GetStale():
			f.scrub.message(current)
			leaderless := f.latest.Get().lost(noQuorum, "there is no leader")
			if problems := current.GetProblems(); len(problems) > 0 {
				leaderless.cause = problems[0].GetMessage()
			}
			leaderless.overview = &pb.Overview{Status: current}
			f.publish(leaderless)
		default:
			if err = f.follow(ctx, c); !verdict.Unanswered(err) {
				return err
			}
		}
	}
	return ctx.Err()
}

// follow is one session. It always fails in the end.
func (f *feed) follow(ctx context.Context, c *client.Client) (err error) {
	ctx, end := context.WithCancelCause(ctx)
	defer func() {
		if cause := context.Cause(ctx); errors.Is(cause, errSilent) {
			err = cause
		}
		f.lose(reconnecting, err)
		end(nil)
	}()
	watchdog := time.AfterFunc(firstWait, func() { end(errSilent) })
	defer watchdog.Stop()
	heard := func(overview *pb.Overview, nodes *fleet, older bool) {
		watchdog.Reset(silence)
		f.publish(&snapshot{
			link: live, holder: f.holder, overview: overview, fleet: nodes, heard: time.Now(), session: &session{ctx, c, f.scrub, older},
		})
	}
	if err = f.stream(ctx, c, heard); status.Code(err) == codes.Unimplemented {
		return f.poll(ctx, c, heard)
	}
	return err
}

func (f *feed) stream(ctx context.Context, c *client.Client, heard func(*pb.Overview, *fleet, bool)) error {
	stream, err := c.Survey().WatchCluster(ctx, &pb.WatchClusterRequest{})
	if err != nil {
		return err
	}
	var overview *pb.Overview
	var changed []*pb.Node
	for nodes := (&fleet{}); ; {
		news, err := stream.Recv()
		if err != nil {
			return err
		}
		if changed = append(changed, news.GetNodes()...); news.GetMore() {
			continue
		}
		written := news.GetOverview() != nil && news.GetOverview().GetSerial() != overview.GetSerial()
		overview = cmp.Or(news.GetOverview(), overview)
		news.Nodes, changed = changed, nil
		f.scrub.message(news)
		nodes = nodes.with(news.GetNodes(), news.GetRemovedNodes())
		if heard(overview, nodes, false); written {
			// Only the answer to a call names the controllers and the CAs, and so renews the credentials in a rotation.
			if _, err := c.GetVersion(ctx, &pb.GetVersionRequest{}); err != nil {
				return err
			}
		}
	}
}

package dashboard

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// silence is how long a stream is believed. A leader sends every second, and a very busy one every three.
	silence = 4 * time.Second
	// firstWait is for the first message, which has every node, and configWait for a config with large addons.
	firstWait  = 15 * time.Second
	configWait = 30 * time.Second
	retryPause = 250 * time.Millisecond
	// Credentials that are refused are read and tried again ever more seldom, since each try is an entry in the audit log.
	firstReopen = time.Second
	lastReopen  = 30 * time.Second
)

var errSilent = status.Error(codes.Unavailable, "the leader has fallen silent")

// feed follows one cluster. Only run sets its fields.
type feed struct {
	cluster Cluster
	warn    func(error)
	latest  watch.Value[*snapshot]
	notify  func()

	holder identity.Identity
	// secrets are those of every revision that was the newest while the feed ran, the last of which is revision.
	secrets  []string
	revision uint32
	scrub    scrubber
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

// run reads the credentials again after a refusal, since another ctl may have renewed them, or the operator replaced them.
func (f *feed) run(ctx context.Context) {
	for pause := firstReopen; ; pause = min(2*pause, lastReopen) {
		began := time.Now()
		err := f.connect(ctx)
		if ctx.Err() != nil {
			return
		}
		if f.lose(failed, err); f.latest.Get().heard.After(began) {
			pause = firstReopen
		}
		if !watch.Sleep(ctx, pause) {
			return
		}
	}
}

// connect follows one leader after another, and returns what waiting will not mend.
func (f *feed) connect(ctx context.Context) error {
	if info, err := os.Stat(f.cluster.Path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file", f.cluster.Path)
	}
	c, err := client.OpenRenewing(f.cluster.Path, f.warn, f.cluster.Servers...)
	if err != nil {
		return err
	}
	defer c.Close()
	opened := *f.latest.Get()
	f.holder, f.revision = c.Holder(), 0
	opened.holder = f.holder
	f.publish(&opened)
	for again := true; again; again = watch.Sleep(ctx, retryPause) {
		current, err := verdict.ReadStatus(ctx, c)
		switch {
		case err != nil && verdict.Unanswered(err):
			f.lose(unreachable, err)
		case err != nil:
			return err
		case current.GetStale():
			f.scrub.message(current)
			leaderless := f.latest.Get().lost(noQuorum, current.GetProblems()[0].GetMessage())
			leaderless.overview = &pb.Overview{Status: current}
			f.publish(leaderless)
		default:
			if err = f.follow(ctx, c, current); !verdict.Unanswered(err) {
				return err
			}
		}
	}
	return ctx.Err()
}

// follow is one session. It always fails in the end.
func (f *feed) follow(ctx context.Context, c *client.Client, first *pb.Status) (err error) {
	ctx, end := context.WithCancelCause(ctx)
	defer func() {
		if cause := context.Cause(ctx); errors.Is(cause, errSilent) {
			err = cause
		}
		f.lose(reconnecting, err)
		end(nil)
	}()
	if err := f.learnSecrets(ctx, c, first); err != nil {
		return err
	}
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
		if news.GetOverview() != nil {
			if overview = news.GetOverview(); written {
				if err := f.learnSecrets(ctx, c, overview.GetStatus()); err != nil {
					return err
				}
			}
		}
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

// learnSecrets reads a revision that is new, so that its secrets are blanked in whatever quotes them. A viewer may not.
func (f *feed) learnSecrets(ctx context.Context, c *client.Client, current *pb.Status) error {
	if current.GetRevision() == f.revision || f.holder.Role == identity.Viewer {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, configWait)
	defer cancel()
	config, err := c.Config(ctx)
	if err != nil {
		return err
	}
	_, secrets := config.Cluster.Redacted()
	f.secrets = slices.Compact(slices.Sorted(slices.Values(append(secrets, f.secrets...))))
	f.revision, f.scrub = current.GetRevision(), newScrubber(f.secrets)
	return nil
}

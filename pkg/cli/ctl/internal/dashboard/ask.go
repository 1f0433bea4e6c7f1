package dashboard

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
)

const (
	// callWait bounds a call of a page's own.
	callWait = 30 * time.Second
	// renderWait is how long one rendering waits for its calls. One that takes longer goes on, and a later rendering has its answer.
	renderWait = time.Second
)

var (
	errNotLive = errors.New("the link to the cluster is not live")
	errAsking  = errors.New("the cluster has yet to answer")
)

// call is one of a page's own. Its result is set before done closes.
type call struct {
	session context.Context
	serial  uint64
	version any
	began   time.Time
	stop    context.CancelFunc
	done    chan struct{}

	answer proto.Message
	err    error
}

// ask makes a call of the page's own, unless it has this session's answer for this version. While the cluster does not answer, it
// returns what it last had, and the page then counts as not live.
func ask[M proto.Message](v *visit, name string, version any, do func(context.Context, *session) (M, error)) (answer M, err error) {
	if s := v.snapshot.session; s != nil {
		last := v.answered[name]
		// What was refused may be there after a write.
		current := last != nil && last.session == s.ctx && last.version == version && (last.err == nil || last.serial == v.written())
		if !current && v.asking[name] == nil {
			v.start(name, version, func(ctx context.Context) (proto.Message, error) { return do(ctx, s) })
		}
		v.await(name)
	}
	switch last := v.answered[name]; {
	case last != nil:
		return last.answer.(M), last.err
	case v.live():
		return answer, errAsking
	}
	return answer, errNotLive
}

func (v *visit) start(name string, version any, do func(context.Context) (proto.Message, error)) {
	s := v.snapshot.session
	ctx, stop := context.WithTimeout(s.ctx, callWait)
	c := &call{session: s.ctx, serial: v.written(), version: version, began: time.Now(), stop: stop, done: make(chan struct{})}
	v.asking[name] = c
	v.calls.Go(func() {
		defer stop()
		if c.answer, c.err = do(ctx); c.err == nil {
			s.scrub.message(c.answer)
		} else {
			c.err = status.Error(status.Code(c.err), s.scrub.text(status.Convert(c.err).Message()))
		}
		if close(c.done); time.Since(c.began) > renderWait/2 {
			v.server.feeds.changed.Set(struct{}{})
		}
	})
}

// await takes the answer to a call, if one is under way and ends in time.
func (v *visit) await(name string) {
	c, last := v.asking[name], v.answered[name]
	if c == nil {
		return
	}
	select {
	case <-c.done:
	case <-time.After(min(time.Until(v.due), renderWait-time.Since(c.began))):
	}
	select {
	case <-c.done:
	default:
		if last != nil && (last.session != c.session || time.Since(c.began) > silence) {
			v.snapshot = v.snapshot.lost(reconnecting, "the leader is slow to answer")
		}
		return
	}
	if delete(v.asking, name); c.session.Err() != nil || verdict.Unanswered(c.err) {
		v.snapshot = v.snapshot.lost(reconnecting, cmp.Or(status.Convert(c.err).Message(), "the leader has changed"))
	} else {
		v.answered[name] = c
	}
}

// written is the version of what changes only with a write.
func (v *visit) written() uint64 { return v.snapshot.overview.GetSerial() }

package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// retryPause comes after a call or a stream that failed. It is also how often a release without the stream is asked.
	retryPause = 500 * time.Millisecond
	// quietTime is how long a silent stream is believed. A controller that froze keeps its connections open.
	quietTime = 10 * time.Second
	// showInterval keeps a clock in a progress line going.
	showInterval = time.Second
)

// errNoStreams leaves a Client that wraps someone's own ClusterServiceClient, such as a test's, to its unary calls.
var errNoStreams = errors.New("this Client has no connection of its own")

// StatusChanges returns a channel that receives at once, and whenever the status may have changed, until ctx ends.
// It follows WatchStatus from one leader to the next, and receives twice a second while there is no stream.
func (c *Client) StatusChanges(ctx context.Context) <-chan struct{} {
	news := watch.NewSignal()
	news.Raise()
	go listen(ctx, c.watchStatus, news)
	return news
}

func (c *Client) watchStatus(ctx context.Context) (grpc.ServerStreamingClient[pb.WatchStatusResponse], error) {
	if c.conn == nil {
		return nil, errNoStreams
	}
	return pb.NewWatchServiceClient(c.conn).WatchStatus(ctx, &pb.WatchStatusRequest{})
}

// listen raises news for each message of a stream, when it breaks, and after quietTime without either.
func listen[M any](ctx context.Context, open func(context.Context) (grpc.ServerStreamingClient[M], error), news watch.Signal) {
	for again := true; again; again = watch.Sleep(ctx, retryPause) {
		heard, giveUp := context.WithCancel(ctx)
		silence := time.AfterFunc(quietTime, giveUp)
		stream, err := open(heard)
		for err == nil {
			if _, err = stream.Recv(); err == nil {
				silence.Reset(quietTime)
				news.Raise()
			}
		}
		silence.Stop()
		giveUp()
		news.Raise()
	}
}

// follow calls look until it is done: at once, and then whenever a stream has news. show comes after each look,
// and every second.
//
// look makes a call of its own, and does not read the stream's message, because only the answer to a call
// names the controllers and the CAs, which may change during a long wait.
func follow[M any](
	ctx context.Context, open func(context.Context) (grpc.ServerStreamingClient[M], error), look func() (done bool, err error), show func(),
) error {
	var listener sync.WaitGroup
	defer listener.Wait()
	listening, stop := context.WithCancel(ctx)
	defer stop()
	news, start := watch.NewSignal(), sync.Once{}
	for {
		done, err := look()
		// gRPC can see a deadline pass a moment before ctx does.
		if code := status.Code(err); err != nil && code != codes.Unavailable && code != codes.DeadlineExceeded && ctx.Err() == nil {
			return err
		}
		if show(); done {
			return nil
		}
		start.Do(func() { listener.Go(func() { listen(listening, open, news) }) })
		var retry <-chan time.Time
		if err != nil {
			retry = time.After(retryPause)
		}
		for waiting := true; waiting; {
			select {
			case <-news:
				waiting = false
			case <-retry:
				waiting = false
			case <-time.After(showInterval):
				show()
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

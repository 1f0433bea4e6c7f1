package uplink

import (
	"time"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// State is how the stream to the leader is.
type State struct {
	// Err is nil while there is a stream.
	Err error
	// leaderTime is what the leader's clock said when the host heard from it. Both are zero before the first stream.
	leaderTime, heard time.Time
}

func hear(response *pb.ConnectResponse) State {
	return State{leaderTime: response.GetTime().AsTime(), heard: time.Now()}
}

// Now returns the leader's time, which runs on from its last message whatever is done to the host's
// clock. With no stream it returns the zero time.
func (s State) Now() time.Time {
	if s.Err != nil {
		return time.Time{}
	}
	return s.leaderTime.Add(time.Since(s.heard))
}

// Skew returns how far the host's clock is ahead of the leader's.
func (s State) Skew() time.Duration { return time.Since(s.leaderTime) - time.Since(s.heard) }

// Heard returns when the leader last spoke, or the zero time.
func (s State) Heard() time.Time { return s.heard }

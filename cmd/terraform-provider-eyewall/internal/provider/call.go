package provider

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

const (
	// bootTimeout is time enough for a machine to boot and install its packages.
	bootTimeout = 20 * time.Minute
	// electionTimeout rides out a controller's removal and the election after it, on a busy host.
	electionTimeout = 20 * time.Second
)

// use calls work with a client of the connection's cluster.
func (p *settings) use(ctx context.Context, conn connection, work func(*client.Client) error) error {
	c, err := p.open(ctx, conn)
	if err != nil {
		return err
	}
	defer c.Close()
	return work(c)
}

// unanswered reports whether a call ended without the cluster's verdict.
func unanswered(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.DeadlineExceeded
}

// persist repeats a call while it goes unanswered, for as long as limit. A write must have its request ID beforehand.
func persist[T any](ctx context.Context, limit time.Duration, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var cause error
	for {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		answer, err := call(attempt)
		cancel()
		if !unanswered(err) {
			return answer, err
		}
		if cause == nil || status.Code(err) == codes.Unavailable {
			cause = err
		}
		if !watch.Sleep(ctx, attemptPause) {
			return answer, cause
		}
	}
}

// failed adds err, if there is one, under a summary such as "Cannot revoke the join token".
func failed(diagnostics *diag.Diagnostics, summary string, err error) bool {
	if err != nil {
		diagnostics.AddError(summary, err.Error())
	}
	return err != nil
}

// enumWord returns "worker" for NODE_ROLE_WORKER.
func enumWord(value fmt.Stringer) string {
	name := value.String()
	return strings.ToLower(name[strings.LastIndex(name, "_")+1:])
}

// timeValue is null for a time that is absent.
func timeValue(t *timestamppb.Timestamp) types.String {
	if t == nil {
		return types.StringNull()
	}
	return types.StringValue(t.AsTime().Format(time.RFC3339))
}

package rpc

import (
	"context"
	"errors"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"

	"github.com/eyewall-k8s/eyewall/pkg/refusal"
)

const (
	errorDomain     = "eyewall.io"
	reasonNotLeader = "NOT_LEADER"
	reasonRemoved   = "NODE_REMOVED"
	leaderKey       = "leader"
)

// Status turns a handler's error into what goes on the wire.
func Status(err error) error {
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return status.FromContextError(err).Err()
	}
	if refused, ok := errors.AsType[*refusal.Error](err); ok && refused.Field != "" {
		return Detailed(codes.InvalidArgument, err.Error(), &errdetails.BadRequest{
			FieldViolations: []*errdetails.BadRequest_FieldViolation{{Field: refused.Field, Description: refused.Message}},
		})
	}
	return status.Error(map[refusal.Kind]codes.Code{
		refusal.None:            codes.Internal,
		refusal.Invalid:         codes.InvalidArgument,
		refusal.NotFound:        codes.NotFound,
		refusal.Exists:          codes.AlreadyExists,
		refusal.Precondition:    codes.FailedPrecondition,
		refusal.Conflict:        codes.Aborted,
		refusal.Unauthenticated: codes.Unauthenticated,
		refusal.Denied:          codes.PermissionDenied,
		refusal.Exhausted:       codes.ResourceExhausted,
		refusal.Unavailable:     codes.Unavailable,
	}[refusal.KindOf(err)], err.Error())
}

// Detailed returns a status that carries a detail for programs.
func Detailed(code codes.Code, message string, detail protoadapt.MessageV1) error {
	plain := status.New(code, message)
	if detailed, err := plain.WithDetails(detail); err == nil {
		return detailed.Err()
	}
	return plain.Err()
}

// Redirect sends the caller to the leader.
func Redirect(leader string) error {
	return Detailed(codes.Unavailable, "the leader is "+leader,
		&errdetails.ErrorInfo{Domain: errorDomain, Reason: reasonNotLeader, Metadata: map[string]string{leaderKey: leader}})
}

// Removed tells a node that it is no longer in the cluster. Unlike any other refusal, it is final.
func Removed(message string) error {
	return Detailed(codes.Unauthenticated, message, &errdetails.ErrorInfo{Domain: errorDomain, Reason: reasonRemoved})
}

// IsRemoved reports whether err came from Removed.
func IsRemoved(err error) bool { return errorInfo(err, reasonRemoved) != nil }

func errorInfo(err error, reason string) *errdetails.ErrorInfo {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetDomain() == errorDomain && info.GetReason() == reason {
			return info
		}
	}
	return nil
}

// readable is a status that prints as its message alone. status.Code still works on it.
type readable struct{ status *status.Status }

func (r readable) Error() string { return r.status.Message() }

func (r readable) GRPCStatus() *status.Status { return r.status }

// Readable drops the "rpc error: code = ..." from the text of an error.
func Readable(err error) error {
	if s, ok := status.FromError(err); ok && err != nil {
		return readable{s}
	}
	return err
}

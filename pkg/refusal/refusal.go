// Package refusal is the error of a request that was understood and turned down. Its kind becomes
// a gRPC code in one place; its message names the cause and the fix.
package refusal

import (
	"errors"
	"fmt"
)

// Kind is why a request was refused.
type Kind int

// The kinds.
const (
	// None is the kind of an error that is no refusal.
	None Kind = iota
	// Invalid is wrong whatever the state of the cluster.
	Invalid
	NotFound
	Exists
	// Precondition could succeed once the cluster is in another state.
	Precondition
	// Conflict was decided on a state that has changed since.
	Conflict
	// Unauthenticated comes from a credential that is not, or no longer, good.
	Unauthenticated
	// Denied comes from a good credential that may not do this.
	Denied
	// Unavailable may succeed if sent again as it is.
	Unavailable
	// Exhausted passes one of the stated limits.
	Exhausted
)

// Error is a refusal.
type Error struct {
	Kind    Kind
	Message string
	// Field is the request's field at fault, if there is one.
	Field string
}

func (e *Error) Error() string { return e.Message }

// Errorf returns a refusal of this kind.
func (k Kind) Errorf(format string, args ...any) error {
	return &Error{Kind: k, Message: fmt.Sprintf(format, args...)}
}

// InvalidField returns an Invalid refusal that tells programs which field is at fault.
func InvalidField(field, format string, args ...any) error {
	return &Error{Kind: Invalid, Message: fmt.Sprintf(format, args...), Field: field}
}

// KindOf returns the kind of the refusal in err's chain.
func KindOf(err error) Kind {
	if refused, ok := errors.AsType[*Error](err); ok {
		return refused.Kind
	}
	return None
}

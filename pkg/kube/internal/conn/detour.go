package conn

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clienttransport "k8s.io/client-go/transport"
)

// The identity of a write that carries passes. The apiserver's audit log names the real user too.
const (
	passUser = "eyewall:applier"
	// AdminGroup is the applier's own group. Whoever may act in its name can do anything already.
	AdminGroup = "system:masters"
)

// maxRefusal is far more than any refusal takes, even one that quotes its object.
const maxRefusal = 8 << 20

// Write is a request that changes something.
type Write struct {
	// Author is what WithAuthor was given.
	Author string
	// Group is the API group of the object.
	Group   string
	Deletes bool
	// Send makes the request, with passes as further groups of its user. It returns the apiserver's reason for refusing, if it gave one.
	Send func(passes []string) (refusal string)
}

// Detour sends a write once or more. Its caller gets the last answer.
type Detour func(context.Context, Write)

type authorKey struct{}

// WithAuthor has the writes that are made with the returned context take the client's Detour. Dry runs never do.
func WithAuthor(ctx context.Context, author string) context.Context {
	return context.WithValue(ctx, authorKey{}, author)
}

// SetDetour must be called before the client is used.
func (c *Client) SetDetour(detour Detour) { c.transport.detour = detour }

// RoundTrip sends the request, by way of the detour if it has an author.
func (t *transport) RoundTrip(request *http.Request) (response *http.Response, err error) {
	ctx := request.Context()
	author, signed := ctx.Value(authorKey{}).(string)
	if t.detour == nil || !signed || request.Method == http.MethodGet || request.URL.Query().Has("dryRun") || request.GetBody == nil {
		return t.send(request)
	}
	defer request.Body.Close()
	write := Write{Author: author, Deletes: request.Method == http.MethodDelete}
	if rest, grouped := strings.CutPrefix(request.URL.Path, "/apis/"); grouped {
		write.Group, _, _ = strings.Cut(rest, "/")
	}
	write.Send = func(passes []string) (refusal string) {
		if response != nil {
			response.Body.Close()
		}
		response, refusal, err = t.sendWith(request, passes) //nolint:bodyclose // The next Send closes it, or RoundTrip's caller.
		return refusal
	}
	t.detour(ctx, write)
	return response, err
}

func (t *transport) sendWith(request *http.Request, passes []string) (response *http.Response, refusal string, err error) {
	request = request.Clone(request.Context())
	if request.Body, err = request.GetBody(); err != nil {
		return nil, "", err
	}
	if len(passes) > 0 {
		request.Header.Set(clienttransport.ImpersonateUserHeader, passUser)
		request.Header[clienttransport.ImpersonateGroupHeader] = append([]string{AdminGroup}, passes...)
	}
	if response, err = t.send(request); err != nil || response.StatusCode < http.StatusBadRequest {
		return response, "", err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxRefusal))
	response.Body.Close()
	if err != nil {
		return nil, "", err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	// An answer that is no Status gives no reason.
	var status metav1.Status
	_, _, _ = scheme.Codecs.UniversalDeserializer().Decode(body, nil, &status)
	return response, status.Message, nil
}

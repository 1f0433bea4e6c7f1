// Package admission finds the webhook or policy that refused a write, and can have it let through the requests that carry a pass.
// A request without that pass is judged as before, so opening a gate weakens it for nobody else.
package admission

import "regexp"

// Refusal is what the apiserver says of a write that admission stopped.
type Refusal struct {
	// Webhook or Policy is set. Binding may come with Policy.
	Webhook, Policy, Binding string
	// Dead says that the webhook gave no verdict.
	Dead bool

	// family is Validating or Mutating, for a policy.
	family string
	// host is where the apiserver called a dead webhook, if it came that far.
	host string
}

// The apiserver names the culprit only in its message. Each pattern is anchored, since the rest is the culprit's own text.
var (
	deadWebhook = regexp.MustCompile(
		`^Internal error occurred: failed calling webhook "([^"]+)"(?:: failed to call webhook: Post "https://([^/?"]+))?`)
	webhookDenial = regexp.MustCompile(`^admission webhook "([^"]+)" denied the request`)
	policyDenial  = regexp.MustCompile(
		`^\S+(?: "[^"]*")? is forbidden: (ValidatingAdmissionPolicy|policy) ['"]([^'"]+)['"](?: with binding '([^']+)')? denied request`)
)

// Parse reports whether a message of the apiserver is about a webhook or a policy.
func Parse(message string) (Refusal, bool) {
	if m := deadWebhook.FindStringSubmatch(message); m != nil {
		return Refusal{Webhook: m[1], Dead: true, host: m[2]}, true
	}
	if m := webhookDenial.FindStringSubmatch(message); m != nil {
		return Refusal{Webhook: m[1]}, true
	}
	m := policyDenial.FindStringSubmatch(message)
	if m == nil {
		return Refusal{}, false
	}
	r := Refusal{Policy: m[2], Binding: m[3], family: validating}
	if m[1] == "policy" {
		r.family = mutating
	}
	return r, true
}

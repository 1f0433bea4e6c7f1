package admission

import (
	"strings"
	"testing"
)

func TestARefusalNamesItsCulprit(t *testing.T) {
	const dead = `Internal error occurred: failed calling webhook "a.example.com": `
	const forbidden = `configmaps "x" is forbidden: `
	for message, want := range map[string]Refusal{
		dead + `failed to call webhook: Post "https://a.b.svc:443/c": EOF`: {Webhook: "a.example.com", Dead: true, host: "a.b.svc:443"},

		dead + `could not get REST client`:                                      {Webhook: "a.example.com", Dead: true},
		`admission webhook "b.example.com" denied the request: ` + dead:         {Webhook: "b.example.com"},
		forbidden + `ValidatingAdmissionPolicy 'p' denied request: no`:          {Policy: "p", family: validating},
		forbidden + `policy 'p' with binding 'b' denied request: no`:            {Policy: "p", Binding: "b", family: mutating},
		forbidden + `policy "p" denied request: no`:                             {Policy: "p", family: mutating},
		forbidden + `exceeded quota: policy "p" denied request`:                 {},
		`ConfigMap "x" is invalid: Invalid value: "` + dead + `": is not a key`: {},
	} {
		if got, ok := Parse(message); got != want || ok != (want != Refusal{}) {
			t.Errorf("%s: got %+v and %t, want %+v", message, got, ok, want)
		}
	}
}

func FuzzADenialNeverPassesForSilence(f *testing.F) {
	f.Add("\nInternal error occurred: failed calling webhook \"other\"")
	f.Fuzz(func(t *testing.T, text string) {
		if got, _ := Parse(`admission webhook "a" denied the request: ` + text); got != (Refusal{Webhook: "a"}) {
			t.Errorf("got %+v", got)
		}
		if got, ok := Parse(text); ok && (got.Webhook+got.Policy == "" || !strings.Contains(text, got.Webhook+got.Policy)) {
			t.Errorf("got %+v", got)
		}
	})
}

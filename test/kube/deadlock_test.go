package kube

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	onConfigMaps = `{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE, DELETE]}`
	onWidgets    = `{apiGroups: [$NS.example.com], apiVersions: [v1], resources: [widgets], operations: [CREATE, UPDATE]}`
	onEverything = `{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: ["*"]}`

	gateService = `{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: gate}, spec: {clusterIP: None, ports: [{port: 443}]}}`
	// viaService leads nowhere, since no pod runs here.
	viaService = `{service: {namespace: $NS, name: gate}}`
)

// failClosed returns a Validating or Mutating webhook, and sees to it that the next test does not meet it.
func (c *cluster) failClosed(kind, name, clientConfig, rule string) string {
	return c.swept(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration, metadata: {name: $NS-%s},
  webhooks: [{name: %[2]s.example.com, clientConfig: %s, rules: [%s], sideEffects: None, admissionReviewVersions: [v1]}]}`,
		kind, name, clientConfig, rule))
}

func (c *cluster) swept(manifest string) string {
	c.Cleanup(func() {
		client, object := c.locate(manifest)
		_ = client.Delete(context.WithoutCancel(c.Context()), object.GetName(), metav1.DeleteOptions{})
		c.eventually("admission open again", func() bool { return c.refusalOf(configMap("probe", "")) == "" })
	})
	return manifest
}

func nowhere() string { return `{url: "https://` + freeAddress() + `"}` }

func (c *cluster) refusalOf(manifest string) string {
	client, object := c.locate(manifest)
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	if _, err := client.Create(context.WithoutCancel(c.Context()), object, dryRun); err != nil {
		return err.Error()
	}
	return ""
}

// awaitRefusal waits until the apiserver has taken up a webhook or a policy.
func (c *cluster) awaitRefusal(manifest, text string) {
	c.Helper()
	c.eventually("a refusal with "+text, func() bool { return strings.Contains(c.refusalOf(manifest), c.expand(text)) })
}

// judge is a webhook's server. It denies what has the value "bad" or the size 13, and all while strict.
type judge struct {
	clientConfig string
	down, strict atomic.Bool
}

func (c *cluster) newJudge() *judge {
	j, pair := &judge{}, c.server.ca.issue("judge")
	server := &httptest.Server{
		Listener: listen(),
		TLS:      &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(pair, pair))}, MinVersion: tls.VersionTLS12},
		Config: &http.Server{
			ReadHeaderTimeout: timeout, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
			Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				var review admissionv1.AdmissionReview
				if j.down.Load() || json.NewDecoder(r.Body).Decode(&review) != nil {
					panic(http.ErrAbortHandler)
				}
				object := string(review.Request.Object.Raw)
				denied := j.strict.Load() || strings.Contains(object, `"bad"`) || strings.Contains(object, `"size":13`)
				review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: !denied}
				w.Header().Set("Content-Type", "application/json")
				_ = json.NewEncoder(w).Encode(review)
			}),
		},
	}
	server.StartTLS()
	c.Cleanup(server.Close)
	j.clientConfig = fmt.Sprintf(`{url: %q, caBundle: %s}`, server.URL, base64.StdEncoding.EncodeToString(c.server.ca.pem))
	return j
}

// reach is apply, but fails soon where a deadlock would have it wait for minutes.
func (a *applier) reach(addons ...*pb.Addon) {
	a.c.Helper()
	a.set(addons...)
	defer func() {
		if a.c.Failed() {
			a.c.Logf("the status is %v", a.Status())
		}
	}()
	a.c.within(timeout/2, "all applied", func() bool {
		all := a.Status().GetAddons()
		return len(all) == len(addons) && !slices.ContainsFunc(all, func(s *pb.AddonStatus) bool { return s.GetState() != applied })
	})
}

func TestADeadWebhookBlocksNeitherItsRemovalNorOthers(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	hooks := []string{c.failClosed("Mutating", "all", nowhere(), onEverything), c.failClosed("Validating", "maps", nowhere(), onConfigMaps)}
	guard := func(value string) *pb.Addon {
		return c.addon("guard", append([]string{configMap("own", value), deployment("guard")}, hooks...)...)
	}
	dns := func(value string) *pb.Addon { return c.addon("dns", configMap("dns", value)) }
	a.reach(guard("1"), dns("1"), c.addon("old", configMap("old", "1")))
	c.awaitRefusal(configMap("probe", ""), "failed calling webhook")

	// While it is wanted, it can be upgraded itself, and others can be changed and removed.
	a.reach(guard("2"), dns("2"))
	c.wantField("2", configMap("own", ""), "data", "key")
	c.wantField("2", configMap("dns", ""), "data", "key")
	c.wantExists(false, configMap("old", ""))
	c.awaitRefusal(configMap("probe", ""), "failed calling webhook")

	a.reach(dns("2"))
	c.wantExists(false, append(hooks, configMap("own", ""), deployment("guard"))...)

	// An abort brings it back as its manifest has it, and the next applier knows nothing of all this.
	a.reach(guard("2"), dns("2"))
	c.awaitRefusal(configMap("probe", ""), "failed calling webhook")
	a.successor().reach(dns("3"))
	c.wantExists(false, hooks...)
}

func TestOnlyAWebhookThatDoesNotAnswerIsPassedBy(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	sick, healthy := c.newJudge(), c.newJudge()
	hook := c.failClosed("Validating", "sick", sick.clientConfig, onConfigMaps+","+onWidgets)
	// Two installations of one chart have webhooks of one name.
	namesake := c.swept(strings.Replace(c.failClosed("Validating", "sick", healthy.clientConfig, onConfigMaps), "$NS-sick", "$NS-well", 1))
	guard, other := c.addon("guard", widgetCRD, hook), c.addon("other", namesake)
	dns := func(value string) *pb.Addon { return c.addon("dns", configMap("dns", value)) }
	a.reach(guard, other, dns("1"))
	untouched := c.field(namesake, "metadata", "resourceVersion")
	c.awaitRefusal(configMap("probe", "bad"), "denied")
	a.reach(guard, other, dns("2"))
	c.wantField("1", hook, "metadata", "generation")

	a.stop()
	c.delete(configMap("dns", ""))
	sick.down.Store(true)
	c.awaitRefusal(widget, "failed calling webhook")
	a = a.successor()
	unlucky := strings.Replace(widget, "size: 1", "size: 13", 1)
	guard = c.addon("guard", widgetCRD, hook, unlucky)
	theirs := strings.Replace(unlucky, "name: w", "name: theirs", 1)
	a.set(guard, other, dns("2"), c.addon("user", theirs))
	c.within(timeout/2, "the repair", func() bool { return c.get(configMap("dns", "")) != nil })
	c.stays("custom resources wait for their webhook", func() bool { return c.get(unlucky) == nil && c.get(theirs) == nil })
	c.wantField(untouched, namesake, "metadata", "resourceVersion")

	// The exemption that is left behind lets nothing by once the webhook answers.
	sick.down.Store(false)
	a.set(guard, dns("2"))
	c.eventually("the namesake removed", func() bool { return c.get(namesake) == nil })
	a.set(guard, dns("bad"))
	a.await("the denial", func(s *pb.ApplierStatus) bool {
		return strings.Contains(addonIn(s, "dns").GetMessage(), "denied the request")
	})
	c.wantField("2", configMap("dns", ""), "data", "key")
	c.wantExists(false, unlucky)

	// An upgrade that drops the webhook does not wait for it, though nothing is pruned before all is applied.
	sick.strict.Store(true)
	a.reach(c.addon("guard", widgetCRD, unlucky), dns("2"))
	c.wantExists(false, hook)
}

func TestAWebhookThatAnAddonsControllerMadeBlocksNothing(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	dns := func(value string) *pb.Addon { return c.addon("dns", configMap("dns", value)) }
	a.reach(c.addon("guard", gateService, configMap("own", "1"), deployment("guard")), dns("1"))
	made := c.failClosed("Validating", "made", viaService, onEverything)
	c.create(made)
	c.awaitRefusal(configMap("probe", ""), "failed calling webhook")
	a.reach(dns("2"))
	c.wantExists(false, gateService, configMap("own", ""), deployment("guard"))
	a.reach(dns("3"))
	c.wantExists(true, made)
}

func TestAWebhookOfNoAddonHoldsEveryObjectButTheInventory(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	c.create(c.failClosed("Validating", "admins", nowhere(), onConfigMaps))
	c.awaitRefusal(configMap("probe", ""), "failed calling webhook")
	a.set(c.addon("held", configMap("held", "1")), c.addon("free", gateService))
	c.within(timeout/2, "the other kind applied", func() bool { return c.get(gateService) != nil })
	c.stays("the ConfigMap held", func() bool { return c.get(configMap("held", "")) == nil })
}

func TestAnAddonWaitsForTheWebhookOfOneThatItDependsOn(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	guard := c.addon("guard", c.failClosed("Validating", "maps", nowhere(), onConfigMaps))
	a.reach(guard)
	c.awaitRefusal(configMap("probe", ""), "failed calling webhook")
	dependent := c.addon("dependent", configMap("dependent", "1"))
	dependent.DependsOn = []string{"guard"}
	a.set(guard, dependent, c.addon("other", configMap("other", "1")))
	a.awaitAvailable("other")
	a.awaitAddon("dependent", pending, "failed calling webhook")
}

func TestAReplacedApplierBacksOffBehindADeadWebhook(t *testing.T) {
	c := newCluster(t)
	stale := c.newApplier()
	guard := c.addon("guard", c.failClosed("Validating", "maps", nowhere(), onConfigMaps))
	stale.reach(guard)
	c.awaitRefusal(configMap("probe", ""), "failed calling webhook")
	fresh := c.newApplier()
	fresh.version.Epoch = 2
	fresh.reach(guard)
	stale.set()
	stale.awaitAddon("guard", pending, "backing off")
	c.awaitRefusal(configMap("probe", ""), "failed calling webhook")
}

func TestAPolicyBlocksNeitherItsRemovalNorItsMending(t *testing.T) {
	for name, more := range map[string][2]string{
		"denies all": {},
		// Kubernetes refuses for this before it looks at matchConditions.
		"lacks its parameters": {
			`paramKind: {apiVersion: v1, kind: ConfigMap},`, `paramRef: {namespace: $NS, name: absent, parameterNotFoundAction: Deny},`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			a := c.newApplier()
			const head = `{apiVersion: admissionregistration.k8s.io/v1, metadata: {name: $NS}, kind: ValidatingAdmissionPolicy`
			objects := func(verdict string, more [2]string) []string {
				return []string{
					head + `, spec: {` + more[0] + `validations: [{expression: "` + verdict + `"}],
  matchConstraints: {resourceRules: [` + onConfigMaps + `]}}}`,
					head + `Binding, spec: {` + more[1] + `policyName: $NS, validationActions: [Deny]}}`,
				}
			}
			broken := objects("false", more)
			c.swept(broken[1])
			install := func(own string) {
				a.reach(c.addon("guard", append(broken, own)...))
				c.awaitRefusal(configMap("probe", ""), "ValidatingAdmissionPolicy '$NS'")
			}
			a.reach(c.addon("guard", configMap("own", "1")))
			install(configMap("own", "1"))
			a.reach(c.addon("guard", append(objects("true", [2]string{}), configMap("own", "2"))...))
			install(configMap("own", "2"))
			a.successor().reach(c.addon("other"))
			c.wantExists(false, append(broken, configMap("own", ""))...)
		})
	}
}

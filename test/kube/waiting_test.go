package kube

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// lateWebhook judges what has the label hook=name, and denies objects named "unwanted". Until up is set it breaks off each handshake.
func (c *cluster) lateWebhook(name string, up *atomic.Bool) (configuration string) {
	pair := c.server.ca.issue(name)
	server := &httptest.Server{
		Listener: listen(),
		TLS: &tls.Config{
			Certificates: []tls.Certificate{must(tls.X509KeyPair(pair, pair))}, MinVersion: tls.VersionTLS12,
			GetConfigForClient: func(*tls.ClientHelloInfo) (config *tls.Config, err error) {
				if !up.Load() {
					err = http.ErrServerClosed
				}
				return config, err
			},
		},
		Config: &http.Server{
			ReadHeaderTimeout: timeout, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
			Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				var review admissionv1.AdmissionReview
				if json.NewDecoder(r.Body).Decode(&review) != nil {
					return
				}
				review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: review.Request.Name != "unwanted"}
				if !review.Response.Allowed {
					// A webhook picks its own code, which must not make a denial look like an outage.
					review.Response.Result = &metav1.Status{Code: http.StatusServiceUnavailable, Message: "not that one"}
				}
				_ = json.NewEncoder(w).Encode(review)
			}),
		},
	}
	server.StartTLS()
	c.Cleanup(server.Close)
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s},
  webhooks: [{name: %[1]s.example.com, clientConfig: {url: %q, caBundle: %q}, sideEffects: None, admissionReviewVersions: [v1],
    objectSelector: {matchLabels: {hook: %[1]s}},
    rules: [{apiGroups: ["*"], apiVersions: [v1], resources: ["*"], operations: [CREATE, UPDATE]}]}]}`,
		name, server.URL, base64.StdEncoding.EncodeToString(c.server.ca.pem))
}

func (c *cluster) refuses(manifest string) bool {
	client, object := c.locate(manifest)
	_, err := client.Create(c.Context(), object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err != nil && strings.Contains(err.Error(), "webhook")
}

func TestWhatMayYetComeIsWaitedForAndWhatCannotWorkFails(t *testing.T) {
	t.Parallel()
	server := newAPIServer(t.TempDir(), shared.bin, shared.etcdURL)
	server.start()
	t.Cleanup(server.stop)
	check(server.awaitReady(t.Context()))
	c := clusterOn(t, server)

	var up, always atomic.Bool
	always.Store(true)
	f := c.newFront(func(w http.ResponseWriter, r *http.Request) bool {
		// This is how a CRD reads until an apiserver under load gets round to it.
		held := !up.Load() && r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/customresourcedefinitions/sloths.")
		if held {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"status": {}}`)
		}
		return held
	})
	a := c.newApplier()
	a.endpoint.Url = f.url

	as := func(kind, manifest string) string {
		return strings.NewReplacer("Widget", kind, "widgets", strings.ToLower(kind)+"s").Replace(manifest)
	}
	hooked := func(hook, name, manifest string) string {
		return strings.Replace(manifest, "name: w}", "name: "+name+", labels: {hook: "+hook+"}}", 1)
	}
	issuer, unwanted := hooked("late", "w", widget), hooked("live", "unwanted", widget)
	secret := hooked("admins", "w", `{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: w}, stringData: {a: hunter2}}`)
	operator := []string{widgetCRD, deployment("operator"), c.lateWebhook("late", &up), c.lateWebhook("live", &always)}
	a.apply(c.addon("operator", operator...))
	// A Secret would pass a webhook of an addon.
	c.create(c.lateWebhook("admins", &up))
	c.eventually("the webhooks in force", func() bool { return c.refuses(issuer) && c.refuses(unwanted) && c.refuses(secret) })

	a.set(
		c.addon("operator", append(operator, issuer)...),
		c.addon("secret", secret),
		c.addon("kind", as("Gadget", widget)),
		c.addon("namespace", configMapIn("$NS-made", "settings", "1")),
		c.addon("slow", as("Sloth", widgetCRD)),
		c.addon("denied", unwanted),
		c.addon("misspelt", `{apiVersion: apps/v1, kind: Deploymint, metadata: {namespace: $NS, name: a}}`),
		c.addon("outdated", `{apiVersion: networking.k8s.io/v1beta1, kind: Ingress, metadata: {namespace: $NS, name: a}}`))
	waiting := map[string]string{
		"operator": `failed calling webhook "late.example.com"`, "secret": `failed calling webhook "admins.example.com"`,
		"kind": "does not serve this kind", "namespace": "-made does not exist", "slow": "is not established yet",
	}
	a.awaitAddon("denied", failed, "not that one")
	a.awaitAddon("misspelt", failed, "does not serve this kind")
	a.awaitAddon("outdated", failed, "does not serve this kind")
	a.await("the CRD's reason", func(s *pb.ApplierStatus) bool {
		return strings.Contains(addonIn(s, "slow").GetMessage(), waiting["slow"])
	})
	for name, cause := range waiting {
		got := a.addon(name)
		if got.GetState() != pending || !strings.Contains(got.GetMessage(), cause) || !strings.Contains(got.GetMessage(), "waits for ") {
			t.Errorf("want it to wait, since it says %s: %v", cause, got)
		}
	}

	up.Store(true)
	c.create(as("Gadget", widgetCRD), namespace("$NS-made"))
	for name := range waiting {
		a.awaitAddon(name, applied, "")
	}
	c.wantExists(true, issuer, secret, as("Gadget", widget))
}

package integration

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// issuers returns a CRD and a webhook for its kind, which hangs up on the apiserver until up is set.
func issuers(t *testing.T, up *atomic.Bool) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if !up.Load() || json.NewDecoder(r.Body).Decode(&review) != nil {
			panic(http.ErrAbortHandler)
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		_ = json.NewEncoder(w).Encode(review)
	}))
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: issuers.late.example.com}
spec:
  group: late.example.com
  scope: Cluster
  names: {kind: Issuer, plural: issuers}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: issuers}
webhooks:
- name: late.example.com
  clientConfig: {url: %q, caBundle: %s}
  sideEffects: None
  admissionReviewVersions: [v1]
  rules: [{apiGroups: [late.example.com], apiVersions: [v1], resources: [issuers], operations: [CREATE]}]
`, server.URL, base64.StdEncoding.EncodeToString(ca))
}

func anAddonWaitsForItsWebhook(t *testing.T, k *kube, base string) {
	var up atomic.Bool
	operator := issuers(t, &up)
	file := func(timeout string, names ...string) string {
		manifest := operator
		for _, name := range names {
			manifest += "---\n{apiVersion: late.example.com/v1, kind: Issuer, metadata: {name: " + name + "}}\n"
		}
		return loopback.ClusterFile(fmt.Sprintf("%srollout: {timeout: %s}\naddons: [{name: certs, manifest: %q}]\n", base, timeout, manifest))
	}
	outcome := func(id string) (state string) {
		for _, op := range decode[[]listedOperation](t, k.Ctl("operation", "list", "-o", "json")) {
			if fmt.Sprint(op.ID) == id {
				state = strings.ToLower(op.State)
			}
		}
		return state
	}
	const cause = `failed calling webhook "late.example.com"`
	objects := k.dynamic.Resource(schema.GroupVersionResource{Group: "late.example.com", Version: "v1", Resource: "issuers"})
	apply(k.Cluster, file("5m"), "--force-conflicts").OK(t)
	loopback.Eventually(t, "the webhook is in force", func() error {
		_, err := objects.Create(t.Context(), &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "late.example.com/v1", "kind": "Issuer", "metadata": map[string]any{"name": "probe"},
		}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if !strings.Contains(fmt.Sprint(err), cause) {
			return fmt.Errorf("a dry run gives %w", err)
		}
		return nil
	})

	// The next change to the addon does not sit out the hour, and fails with the cause at a timeout of its own.
	apply(k.Cluster, file("1h", "first"), "--no-wait").OK(t)
	first := awaitOperation(t, k.Cluster, cause)
	apply(k.Cluster, file("2s", "second"), "--timeout", "2m").Fails(t, "paused", "timed out")
	awaitOperation(t, k.Cluster, "Issuer second")
	apply(k.Cluster, file("2s", "second")).Fails(t, "paused", cause)
	expectIn(t, outcome(first), "failed")

	// A change to something else goes through, and nothing says that the cluster matches its config.
	set(k.Cluster, "rollout.timeout=1h", "--timeout", "2m").OK(t).Says(t, "does not match", cause)
	expectPlanned(t, k.Cluster, file("1h", "second"), 2, "addon certs", cause)
	if status := k.Status(t); status.GetConverged() || componentState(t, k.Cluster, "certs") != "pending" {
		t.Errorf("the status is %v", status)
	}

	// The webhook starts later than a refusal may last.
	apply(k.Cluster, file("1h", "third"), "--no-wait").OK(t)
	third := awaitOperation(t, k.Cluster, "Issuer third")
	time.Sleep(11 * time.Second)
	up.Store(true)
	k.Ctl("operation", "watch", third).OK(t)
	k.Ctl("history").OK(t).Prints(t, "succeeded, current")
	k.Ctl("wait", "--for", "converged").OK(t)
	_, err := objects.Get(t.Context(), "third", metav1.GetOptions{})
	check(t, err)
}

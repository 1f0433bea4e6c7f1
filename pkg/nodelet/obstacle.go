package nodelet

import (
	"strconv"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/host/kubelet"
)

const (
	// obstacleTail holds minutes of what a kubelet prints while it is out of touch.
	obstacleTail = 128 << 10
	// maxQuote keeps a line of the status readable.
	maxQuote = 400
)

// joinObstacle says what keeps a running kubelet out of Kubernetes, as far as the host can tell, or returns "".
func (m *machine) joinObstacle(nodeMissing bool) string {
	age, running := m.kubelet.Age()
	switch {
	case !running:
	case nodeMissing:
		if quote := lastError(m.kubelet.Tail(obstacleTail), "Successfully registered node", "Unable to register node"); quote != "" {
			return "the kubelet cannot register it: " + quote
		}
	case age > bootstrapPatience && kubelet.ClientCertificate() == nil:
		const lack = "the kubelet has yet to get a client certificate"
		if quote := lastError(m.kubelet.Tail(obstacleTail), "Kubelet version", "Failed while requesting a signed certificate"); quote != "" {
			return lack + ": " + quote
		}
		return lack + ", which the controller manager signs; `kubectl get csr` shows its request"
	}
	return ""
}

// lastError returns the error of the last line of a log that has a phrase, unless a line with outdating follows it.
func lastError(log []byte, outdating, phrase string) (quote string) {
	for line := range strings.Lines(string(log)) {
		if strings.Contains(line, outdating) {
			quote = ""
		} else if _, rest, found := strings.Cut(line, phrase); found {
			quote = rest
		}
	}
	if _, rest, found := strings.Cut(quote, "err="); found {
		quote = rest
		if prefix, err := strconv.QuotedPrefix(rest); err == nil {
			quote, _ = strconv.Unquote(prefix)
		}
	}
	quote = strings.Join(strings.Fields(quote), " ")
	return validText(quote[:min(len(quote), maxQuote)])
}

package delta

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff/lcs"
	"go.yaml.in/yaml/v3"
)

const (
	// maxFile bounds what is parsed, and maxExpanded what its aliases may make of it.
	maxFile     = 1 << 20
	maxExpanded = 4 * maxFile
	maxDepth    = 100
)

// Files describes two versions of a file. An empty old one means that the file is new.
//
// Only Kubernetes' own formats, which have an apiVersion and a kind, and certificates are shown. Any
// other file may be nothing but a secret, so only the numbers of its lines are.
func (d *Differ) Files(old, updated string) []string {
	a, b := readFile(old), readFile(updated)
	switch {
	case b == nil && old == "":
	case b == nil:
		d.lineNumbers(old, updated)
	case a == nil:
		if old != "" {
			d.emit(func() string { return "- " + hidden })
		}
		d.block("+ ", b)
	case a.sum == b.sum:
		d.emit(func() string { return "only its comments or its layout change" })
	default:
		d.compare("", a, b)
	}
	return d.take()
}

func (d *Differ) lineNumbers(old, updated string) {
	for _, edit := range lcs.DiffLines(strings.SplitAfter(old, "\n"), strings.SplitAfter(updated, "\n")) {
		d.emit(func() string {
			return fmt.Sprintf("line %d: %d removed, %d added %s", edit.ReplStart+1, edit.End-edit.Start, edit.ReplEnd-edit.ReplStart, hidden)
		})
	}
}

// readFile returns nil for a file that must not be shown.
func readFile(text string) *node {
	if len(text) > maxFile {
		return nil
	}
	if certificates := readCertificates(text); certificates != nil {
		return build(certificates, open)
	}
	var documents []any
	r := reader{room: maxExpanded}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil
		}
		value := r.value(document.Content[0], 0)
		if object, _ := value.(map[string]any); r.room < 0 || value != nil && (object["apiVersion"] == nil || object["kind"] == nil) {
			return nil
		} else if value != nil {
			documents = append(documents, object)
		}
	}
	switch len(documents) {
	case 0:
		return nil
	case 1:
		return build(documents[0], scrubbed)
	}
	return build(documents, scrubbed)
}

// readCertificates describes each certificate of a file that holds nothing else.
func readCertificates(text string) (described []any) {
	for rest := strings.TrimSpace(text); rest != ""; {
		block, after := pem.Decode([]byte(rest))
		if block == nil || strings.Count(rest[:len(rest)-len(after)], "-----BEGIN") != 1 || !strings.HasPrefix(rest, "-----BEGIN") {
			return nil
		}
		c, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil
		}
		until := c.NotAfter.Format(time.DateOnly)
		// Two that were signed with the same settings differ only in their fingerprints.
		sum := sha256.Sum256(c.Raw)
		described = append(described, fmt.Sprintf("certificate %s, serial %x, until %s, SHA-256 %x...",
			c.Subject, c.SerialNumber, until, sum[:8]))
		rest = strings.TrimSpace(string(after))
	}
	return described
}

// reader turns YAML into plain values until it runs out of room.
type reader struct{ room int }

func (r *reader) value(n *yaml.Node, depth int) any {
	// A value costs about this much, however short it is.
	const overhead = 16
	if r.room -= overhead + len(n.Value); r.room < 0 || depth > maxDepth {
		r.room = -1
		return nil
	}
	switch n.Kind {
	case yaml.AliasNode:
		return r.value(n.Alias, depth+1)
	case yaml.MappingNode:
		object := map[string]any{}
		for i := 0; i+1 < len(n.Content) && r.room >= 0; i += 2 {
			object[fmt.Sprint(r.value(n.Content[i], depth+1))] = r.value(n.Content[i+1], depth+1)
		}
		return object
	case yaml.SequenceNode:
		items := []any{}
		for i := 0; i < len(n.Content) && r.room >= 0; i++ {
			items = append(items, r.value(n.Content[i], depth+1))
		}
		return items
	}
	switch n.ShortTag() {
	case "!!null":
		return nil
	case "!!bool":
		return strings.EqualFold(n.Value, "true")
	case "!!int", "!!float":
		return json.Number(n.Value)
	}
	return n.Value
}

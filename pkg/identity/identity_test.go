package identity_test

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"reflect"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
)

// quotes reports whether text has any long piece of a secret.
func quotes(text, secret string) bool {
	const piece = 16
	for i := 0; i+piece <= len(secret); i++ {
		if strings.Contains(text, secret[i:i+piece]) {
			return true
		}
	}
	return false
}

func keyBody(c *identity.Credentials) string { return strings.Split(c.Key, "-----")[2] }

func TestEachMistakeInATokenIsNamed(t *testing.T) {
	token := testca.New(t).Token()
	text := token.Reveal()
	if got, err := identity.ParseJoinToken("\ufeff " + text + "\r\n"); got != token {
		t.Errorf("a pasted token: %v", err)
	}
	mistakes := map[string]string{
		" ": "empty", "abcdef.0123456789abcdef": "bootstrap token", "hello": "not a join token",
		"ew2" + text[3:]: "format", text + "a": "checksum",
	}
	for i := len("ew1.0123abcd."); i < len(text); i++ {
		mistakes[text[:i]] = "cut short"
		if text[i] != 'a' {
			mistakes[text[:i]+"a"+text[i+1:]] = "mistyped"
		}
	}
	for bad, want := range mistakes {
		if _, err := identity.ParseJoinToken(bad); err == nil || !strings.Contains(err.Error(), want) || quotes(err.Error(), text) {
			t.Errorf("%q: got %v, want %q and none of the token", bad, err, want)
		}
	}
}

func FuzzParseJoinToken(f *testing.F) {
	good := testca.New(f).Token().Reveal()
	for _, seed := range []string{good, good[:40], "ew1..", "ew1.0123abcd.\n", good + "." + good} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		token, err := identity.ParseJoinToken(text)
		if err != nil && quotes(err.Error(), good) {
			t.Errorf("the error quotes the token: %v", err)
		}
		if err == nil && !strings.Contains(text, token.Reveal()) {
			t.Errorf("%q was read as %q", text, token.Reveal())
		}
	})
}

func TestEachMistakeInCredentialsIsNamed(t *testing.T) {
	ca := testca.New(t)
	good := ca.Credentials(identity.Admin, "a")
	got, err := identity.ParseCredentials(good.Marshal())
	if err != nil || got.Key != good.Key || !got.Trusts(ca.Token().Pin) || got.Trusts(identity.Pin{}) {
		t.Errorf("good credentials did not come back: %v", err)
	}
	unpaired, noCA := *good, *good
	unpaired.Certificate, noCA.CA = ca.Credentials(identity.Admin, "b").Certificate, ""
	for want, data := range map[string]string{
		"cluster file":   "kind: Cluster",
		"kubeconfig":     "kind: Config",
		"not an Eyewall": good.Key,
		"newer release":  strings.Replace(string(good.Marshal()), "eyewall/v1", "eyewall/v9", 1),
		"not a pair":     string(unpaired.Marshal()),
		"in the CA":      string(noCA.Marshal()),
	} {
		_, err := identity.ParseCredentials([]byte(data))
		if err == nil || !strings.Contains(err.Error(), want) || quotes(err.Error(), keyBody(good)) {
			t.Errorf("got %v, want %q and none of the key", err, want)
		}
	}
}

func FuzzParseCredentials(f *testing.F) {
	good := testca.New(f).Credentials(identity.Node, "n")
	file := string(good.Marshal())
	for _, seed := range []string{file, file[:len(file)-40], strings.Replace(file, "key:", "port:", 1), "a: &a [*a]", ""} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := identity.ParseCredentials(data)
		if err != nil {
			if quotes(err.Error(), keyBody(good)) {
				t.Errorf("the error quotes the key: %v", err)
			}
			return
		}
		if again, err := identity.ParseCredentials(c.Marshal()); err != nil || !reflect.DeepEqual(again.Marshal(), c.Marshal()) {
			t.Errorf("accepted credentials do not survive being written: %v", err)
		}
	})
}

func TestSecretsAreNeverPrinted(t *testing.T) {
	ca := testca.New(t)
	credentials, token := ca.Credentials(identity.Admin, "a"), ca.Token()
	var out strings.Builder
	for _, value := range []any{credentials, token, &token} {
		fmt.Fprintf(&out, "%v %+[1]v %[1]s\n", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
	}
	numbers := fmt.Sprint(token.Secret)
	for _, secret := range []string{keyBody(credentials), token.Reveal(), numbers, strings.ReplaceAll(numbers, " ", ",")} {
		if quotes(out.String(), secret) {
			t.Errorf("a secret is in %s", &out)
		}
	}
}

// handshake returns whom the server saw, or the first refusal.
func handshake(t *testing.T, client *tls.Config, server *identity.Credentials) string {
	listener := testca.Must(tls.Listen("tcp", "127.0.0.1:0", testca.Must(server.ServerTLS())))
	defer listener.Close()
	seen := make(chan string, 1)
	go func() {
		conn := testca.Must(listener.Accept()).(*tls.Conn)
		defer conn.Close()
		if conn.HandshakeContext(t.Context()) != nil {
			seen <- "refused by the server"
			return
		}
		seen <- testca.Must(identity.Peer(conn.ConnectionState())).String()
	}()
	raw := testca.Must(net.Dial("tcp", listener.Addr().String()))
	defer raw.Close()
	if err := tls.Client(raw, client).HandshakeContext(t.Context()); err != nil {
		<-seen
		return err.Error()
	}
	return <-seen
}

func TestPeersAreVerifiedByAuthorityAndRole(t *testing.T) {
	ca, other := testca.New(t), testca.New(t)
	controller := ca.Credentials(identity.Controller, "c")
	nodeLeaf := identity.Identity{Role: identity.Node, Name: "n", ID: "n"}.Leaf()
	nodeLeaf.Server = true
	// These two name the right CA, which did not sign them.
	strangeServer, strangeClient := other.Credentials(identity.Controller, "c"), other.Credentials(identity.Admin, "a")
	strangeServer.CA, strangeClient.CA = controller.CA, controller.CA
	admin, token := ca.ClientTLS(identity.Admin, "a"), ca.Token().ClientTLS()
	stranger := testca.Must(strangeClient.ClientTLS())

	for name, c := range map[string]struct {
		client *tls.Config
		server *identity.Credentials
		want   string
	}{
		"an admin":                        {admin, controller, "admin/a"},
		"a token":                         {token, controller, "anonymous"},
		"credentials of another cluster":  {other.ClientTLS(identity.Admin, "a"), controller, "another CA"},
		"a token of another cluster":      {other.Token().ClientTLS(), controller, "another CA"},
		"a server that only shows the CA": {token, strangeServer, "another CA"},
		"a client that another CA signed": {stranger, controller, "refused by the server"},
		"a server that is a node":         {admin, ca.Issue(nodeLeaf), "not a controller"},
	} {
		if got := handshake(t, c.client, c.server); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

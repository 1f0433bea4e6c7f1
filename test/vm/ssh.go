package vm

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

// loginTimeout allows for an emulated guest that is busy installing packages.
const loginTimeout = 2 * time.Minute

// newKey makes root's SSH key, and returns the public half.
func (g *Guest) newKey() (string, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", err
	}
	public, err := ssh.NewPublicKey(private.Public())
	if err != nil {
		return "", err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public))), os.WriteFile(g.Path("ssh-key"), pem.EncodeToMemory(block), 0o600)
}

// connect returns the connection that all commands share, since a login takes seconds.
func (g *Guest) connect(ctx context.Context) (*ssh.Client, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.client != nil {
		return g.client, nil
	}
	key, err := os.ReadFile(g.Path("ssh-key"))
	if err != nil {
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(key)
	if err != nil {
		return nil, err
	}
	address := netip.AddrPortFrom(g.Address, 22).String()
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	session, channels, requests, err := ssh.NewClientConn(conn, address, &ssh.ClientConfig{
		User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)},
		// The guest makes its key as it boots, and nobody else is on this network.
		HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	if err != nil {
		return nil, err
	}
	g.client = ssh.NewClient(session, channels, requests)
	return g.client, nil
}

// HangUp closes the shared connection. The next command logs in again.
func (g *Guest) HangUp() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.client != nil {
		g.client.Close()
		g.client = nil
	}
}

// Stream runs a bash script as root. The end of ctx ends every command that is running on the guest.
func (g *Guest) Stream(ctx context.Context, script string, stdout, stderr io.Writer) error {
	client, err := g.connect(ctx)
	if err != nil {
		return fmt.Errorf("log in to %s: %w", g.Name, err)
	}
	defer context.AfterFunc(ctx, g.HangUp)()
	session, err := client.NewSession()
	if err == nil {
		defer session.Close()
		session.Stdout, session.Stderr = stdout, stderr
		err = session.Run(script)
	}
	if err == nil {
		return nil
	}
	if _, exited := errors.AsType[*ssh.ExitError](err); !exited {
		g.HangUp()
	}
	return fmt.Errorf("%s on %s: %w", script, g.Name, errors.Join(err, ctx.Err()))
}

// Run is Stream that returns the standard output. An error has the standard error.
func (g *Guest) Run(ctx context.Context, script string) (string, error) {
	var stdout, stderr strings.Builder
	err := g.Stream(ctx, script, &stdout, &stderr)
	if err != nil {
		err = fmt.Errorf("%w\n%s", err, stderr.String())
	}
	return stdout.String(), err
}

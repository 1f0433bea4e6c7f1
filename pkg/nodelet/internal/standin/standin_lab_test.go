//go:build lab

package standin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const insideVariable = "EYEWALL_TEST_STAND_IN"

// enter runs the test again in a network namespace of its own, which plays the controller. It returns false outside.
func enter(t *testing.T) bool {
	if os.Getenv(insideVariable) != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), insideVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

func shell(script string) error {
	if out, err := exec.CommandContext(context.Background(), "sh", "-ec", script).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// otherHost returns a function that runs another in a second namespace, joined to the test's.
func otherHost(t *testing.T) func(func()) {
	work := make(chan func())
	t.Cleanup(func() { close(work) })
	go func() {
		// The thread ends with the goroutine, and the namespace with it.
		runtime.LockOSThread()
		for do := range work {
			do()
		}
	}()
	there := func(do func()) {
		done := make(chan struct{})
		work <- func() { defer close(done); do() }
		<-done
	}
	var err error
	var thread int
	there(func() { err, thread = unix.Unshare(unix.CLONE_NEWNET), unix.Gettid() })
	if err == nil {
		err = shell(fmt.Sprintf(`ip link set lo up; ip link add here type veth peer name there netns %d; ip link set here up
			ip address add 192.0.2.1/24 dev here; ip address add 2001:db8::1/64 dev here nodad`, thread))
	}
	if err == nil {
		there(func() {
			err = shell(`ip link set lo up; ip link set there up
				ip address add 192.0.2.2/24 dev there; ip address add 2001:db8::2/64 dev there nodad`)
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	return there
}

// serve answers each line with a name.
func serve(t *testing.T, name string) net.Listener {
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", ":6443")
	if err != nil {
		t.Errorf("%s: %v", name, err)
		return nil
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					fmt.Fprintln(conn, name)
				}
			}()
		}
	}()
	return listener
}

func ask(conn net.Conn) string {
	if conn == nil {
		return "refused"
	}
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	fmt.Fprintln(conn)
	name, _ := bufio.NewReader(conn).ReadString('\n')
	return strings.TrimSpace(name)
}

func TestNoConnectionIsRefusedWhileAnAPIServerIsReplaced(t *testing.T) {
	if !enter(t) {
		return
	}
	there := otherHost(t)
	there(func() { serve(t, "peer") })
	for _, pair := range [][2]string{{"192.0.2.1:6443", "192.0.2.2:6443"}, {"[2001:db8::1]:6443", "[2001:db8::2]:6443"}} {
		own, peer := netip.MustParseAddrPort(pair[0]), netip.MustParseAddrPort(pair[1])
		dial := func(at netip.AddrPort) net.Conn {
			conn, _ := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(t.Context(), "tcp", at.String())
			return conn
		}
		fromOutside := func() (conn net.Conn) {
			there(func() { conn = dial(own) })
			return conn
		}
		expect := func(what string, conn net.Conn, want string) {
			t.Helper()
			if got := ask(conn); got != want {
				t.Errorf("%s, %s: the answer is %q, want %q", own, what, got, want)
			}
		}
		ready := func(_ context.Context, at netip.AddrPort) bool { return ask(dial(at)) != "refused" }

		if _, err := Begin(t.Context(), own, nil, ready); !errors.Is(err, ErrAlone) {
			t.Errorf("with no peer: %v", err)
		}
		old := serve(t, "old")
		earlier := fromOutside()
		ctx, cancel := context.WithCancel(t.Context())
		s, err := Begin(ctx, own, []netip.AddrPort{peer}, ready)
		if err != nil {
			t.Fatal(err)
		}
		relayed := fromOutside()
		expect("a new connection", relayed, "peer")
		expect("a connection from before", earlier, "old")
		expect("the host's own connection", dial(own), "old")

		old.Close()
		s.Replaced()
		expect("with no apiserver", fromOutside(), "peer")
		// The relayed connections have this port too.
		successor := serve(t, "new")
		for began := time.Now(); ask(fromOutside()) != "new"; time.Sleep(ownCheck) {
			if time.Since(began) > 10*time.Second {
				t.Fatal("the new apiserver gets no connections")
			}
		}
		expect("a relayed connection, afterwards", relayed, "peer")
		if s.Prolong() {
			t.Error("a stand-in that has ended was prolonged")
		}
		cancel()
		s.Wait()
		if err := undivert(); err == nil {
			t.Error("the table was left")
		}

		// A nodelet that is killed leaves its rule.
		if err := divert(own.Port(), netip.AddrPortFrom(own.Addr(), 1)); err != nil {
			t.Fatal(err)
		}
		expect("under a rule with no listener", fromOutside(), "new")
		if err := errors.Join(undivert(), successor.Close()); err != nil {
			t.Fatal(err)
		}
	}
}

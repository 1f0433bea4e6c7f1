package preflight

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// modprobeTimeout is for a slow disk on a slow host.
const modprobeTimeout = time.Minute

// need is one thing that the cluster will ask of the kernel.
type need struct {
	// name is that of its module, or the option that it is built with.
	name string
	// try asks for it, in a network namespace that holds nothing else.
	try func() error
	// load is true for a module that the kernel does not load by itself.
	load bool
}

// inScratch runs f in a new network namespace, which ends with all that f put there. It needs root.
func inScratch(f func()) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		// /proc/net shows the first thread's namespace, so that one is only held while another is found.
		if unix.Gettid() == unix.Getpid() {
			defer runtime.UnlockOSThread()
			done <- inScratch(f)
			return
		}
		// The thread stays locked, and so ends with the goroutine.
		err := unix.Unshare(unix.CLONE_NEWNET)
		if err == nil {
			f()
		}
		done <- err
	}()
	return <-done
}

// lacking reports whether an error is one of the ways in which a kernel says that it has no such thing.
func lacking(err error) bool {
	return slices.ContainsFunc([]error{
		unix.ENOENT, unix.EOPNOTSUPP, unix.EAFNOSUPPORT, unix.EPROTONOSUPPORT, unix.ENOPROTOOPT, unix.ENOSYS,
		nl.IPSetError(nl.IPSET_ERR_FIND_TYPE),
	}, func(target error) bool { return errors.Is(err, target) })
}

// attempt tries each need. tried is false where no namespace can be made, and the kernel's files must tell instead.
func (h host) attempt(ctx context.Context, purpose string, needs []need) (r Result, tried bool) {
	if h.path("/") != "/" {
		return r, false
	}
	var all, absent, doubts []string
	err := inScratch(func() {
		for _, n := range needs {
			err := n.try()
			if err != nil && n.load && modprobe(ctx, n.name) == nil {
				err = n.try()
			}
			if all = append(all, n.name); lacking(err) {
				absent = append(absent, n.name)
			} else if err != nil {
				doubts = append(doubts, fmt.Sprintf("%s (%v)", n.name, err))
			}
		}
	})
	switch {
	case err != nil:
		return r, false
	case len(absent) > 0:
		return failure(fmt.Sprintf("the kernel lacks %s, for %s", strings.Join(slices.Compact(absent), ", "), purpose),
			installModules+", or boot a kernel that has these"), true
	case len(doubts) > 0:
		return warning(fmt.Sprintf("could not try %s, for %s", strings.Join(doubts, ", "), purpose),
			"check the options that the kernel was built with, and that no security policy forbids this"), true
	}
	return ok(fmt.Sprintf("tried %s, for %s", strings.Join(slices.Compact(all), ", "), purpose)), true
}

func modprobe(ctx context.Context, module string) error {
	ctx, cancel := context.WithTimeout(ctx, modprobeTimeout)
	defer cancel()
	return exec.CommandContext(ctx, "modprobe", "--", module).Run()
}

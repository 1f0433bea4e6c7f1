package nodelet_test

import (
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/controlplane"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited a minute until %s", what)
		}
	}
}

func TestCertificatesFromAFastClockAreReissued(t *testing.T) {
	const host = "127.0.74.44"
	root, log := t.TempDir(), slog.New(slog.NewTextHandler(t.Output(), nil))
	dir := filepath.Join(root, layout.ControlPlaneDir)
	free := testca.Must(net.Listen("tcp", host+":0"))
	err := controlplane.Init(controlplane.Host{DataDir: dir, Name: "c1", Addresses: []string{host},
		Port: free.Addr().(*net.TCPAddr).AddrPort().Port()}, tc.Config(""), nil)
	if err := errors.Join(err, free.Close()); err != nil {
		t.Fatal(err)
	}
	var ahead atomic.Int64
	ahead.Store(int64(10 * time.Hour))
	var daemons errgroup.Group
	daemons.Go(func() error {
		return controlplane.Run(t.Context(), controlplane.RunOptions{DataDir: dir, Log: log, Now: func() time.Time {
			return time.Now().Add(time.Duration(ahead.Load()))
		}})
	})
	daemons.Go(func() error {
		return nodelet.Run(t.Context(), nodelet.RunOptions{Host: nodelet.Host{Root: root}, Log: log})
	})
	t.Cleanup(func() {
		if err := daemons.Wait(); err != nil {
			t.Error(err)
		}
	})
	admin := testca.Must(client.Open(filepath.Join(dir, layout.AdminFile)))
	defer admin.Close()
	statusHas := func(phrase string) bool {
		response, _ := admin.GetStatus(t.Context(), &pb.GetStatusRequest{})
		return strings.Contains(response.String(), phrase)
	}
	// notYetValid counts such certificates on the host.
	notYetValid := func() (early int) {
		for _, path := range append(testca.Must(filepath.Glob(root+bundle.PKIDir+"/*/*.pem")), root+render.KubeletServingFile) {
			if certs, err := pki.ParseCertificates(testca.Must(os.ReadFile(path))); err != nil || time.Now().Before(certs[0].NotBefore) {
				early++
			}
		}
		return early
	}

	eventually(t, "the skew is reported", func() bool { return statusHas("it is 10h behind the leader's") && statusHas("converged:true") })
	if early := notYetValid(); early < 10 {
		t.Fatalf("only %d certificates are from the future", early)
	}
	ahead.Store(0)
	eventually(t, "every certificate is valid", func() bool { return notYetValid() == 0 })
	eventually(t, "the repair takes the place of the warning", func() bool {
		return statusHas("clock skew of about 10h") && !statusHas("behind the leader's")
	})
}

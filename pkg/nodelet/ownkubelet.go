package nodelet

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/eyewall-k8s/eyewall/pkg/host/kubelet"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// ownKubelet copies a kubelet that was found on PATH to where downloads go. On an adopted host it is a package's,
// whose upgrade or removal would otherwise change the version that nodelet starts next.
func (m *machine) ownKubelet(ctx context.Context, wanted *pb.Kubelet, progress func(string)) error {
	found, err := m.kubelets.find(ctx, wanted)
	own := m.host.path(filepath.Join(kubelet.InstallDir, wanted.GetVersion(), "kubelet"))
	if err != nil || found == own {
		return err
	}
	if err := copyProgram(found, own); err != nil {
		m.log.Warn("the kubelet runs from its package, so hold that at its version", "path", found, "cause", err)
		return nil
	}
	m.kubelets.forget(wanted.GetVersion())
	return m.kubelets.ensure(ctx, wanted, progress)
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	draft, err := renameio.NewPendingFile(to, renameio.WithTempDir(filepath.Dir(to)), renameio.WithStaticPermissions(0o755))
	if err != nil {
		return err
	}
	if _, err = io.Copy(draft, source); err == nil {
		err = draft.CloseAtomicallyReplace()
	}
	return errors.Join(err, draft.Cleanup())
}

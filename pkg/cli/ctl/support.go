package ctl

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	"github.com/eyewall-k8s/eyewall/pkg/version"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// supportWorkers bounds the workers whose logs are gathered. The unhealthy come first.
	supportWorkers = 10
	supportLines   = 2000
	supportTimeout = 5 * time.Minute
)

func (a *app) supportBundle() *cobra.Command {
	return &cobra.Command{
		Use: "support-bundle FILE", Short: "Gather the status, history, config and logs in one archive, without secrets", Args: cli.Args(1),
		Long: `Gather the status, history, config and logs in one archive, without secrets. It has the logs of every controller
and of ten workers, the unhealthy first. It leaves out files, manifests and variables, and blanks those values and
anything shaped like a key or a token wherever they appear. Names and addresses stay.`,
		Example: "  ctl support-bundle support.tar.gz",
		RunE: a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
			if _, err := os.Lstat(args[0]); err == nil {
				return fmt.Errorf("%s exists; name a new file", args[0])
			}
			ctx, cancel := context.WithTimeout(ctx, supportTimeout)
			defer cancel()
			current, err := verdict.ReadStatus(ctx, c)
			if err != nil {
				return err
			}
			s := &support{files: map[string]string{"version.txt": "ctl " + version.String() + "\n"}}
			s.add("status.json", current, nil)
			if current.GetStale() {
				s.lacking = []string{"all but the status: there is no quorum"}
			} else if err := s.gather(ctx, c); err != nil {
				return err
			}
			if cmd.Context().Err() != nil {
				return errors.New("interrupted; nothing was written")
			}
			if len(s.lacking) > 0 {
				cli.Warn(cmd, []string{"some of it could not be gathered; missing.txt in the archive says what"})
				s.files["missing.txt"] = strings.Join(s.lacking, "\n") + "\n"
			}
			if err := s.write(args[0]); err != nil {
				return err
			}
			return a.wrote(cmd, args[0], "Wrote %s.")
		}),
	}
}

// support is a bundle in the making.
type support struct {
	files   map[string]string
	lacking []string
	// secrets are those of the config.
	secrets []string
}

func (s *support) add(name string, value any, err error) {
	var data []byte
	if err == nil {
		data, err = cli.JSON(value)
	}
	if err != nil {
		s.lacking = append(s.lacking, name+": "+err.Error())
		return
	}
	s.files[name] = string(data)
}

func (s *support) gather(ctx context.Context, c *client.Client) error {
	// Without the config, its secrets could not be taken out of the rest.
	live, redacted, err := liveConfig(ctx, c)
	if err != nil {
		return err
	}
	if redacted {
		return errors.New("a support bundle needs the operator role, which can read the logs, and the secrets that must be taken out of them")
	}
	live, s.secrets = live.Redacted()
	s.files["config.json"] = string(live.JSON())

	operations, err := c.Operations(ctx)
	s.add("operations.json", cli.List(operations), err)
	history, err := c.History(ctx)
	s.add("history.json", cli.List(history), err)
	audit, err := c.Audit(ctx)
	s.add("audit.json", cli.List(audit), err)
	certificates, err := c.Certificates(ctx)
	s.add("certificates.json", certificates, err)
	nodes, err := c.Nodes(ctx)
	s.add("nodes.json", cli.List(nodes), err)

	workers := 0
	for _, healthy := range []bool{false, true} {
		for _, node := range nodes {
			worker := node.GetRole() == pb.NodeRole_NODE_ROLE_WORKER
			if (verdict.NodeState(node) == verdict.AllWell) != healthy || !node.GetConnected() || worker && workers == supportWorkers {
				continue
			}
			if s.gatherLogs(ctx, c, node); worker {
				workers++
			}
		}
	}
	return nil
}

func (s *support) gatherLogs(ctx context.Context, c *client.Client, node *pb.Node) {
	for _, component := range verdict.LogsOf(node) {
		name := "logs/" + node.GetName() + "/" + url.PathEscape(component) + ".log"
		response, err := c.GetLogs(ctx, &pb.GetLogsRequest{Node: node.GetName(), Component: component, Lines: supportLines})
		if err != nil {
			if status.Code(err) != codes.NotFound || !slices.Contains(verdict.ScheduledComponents(), component) {
				s.lacking = append(s.lacking, name+": "+err.Error())
			}
			continue
		}
		var text strings.Builder
		cli.Printf(&text, "%s\n", strings.Join(response.GetLines(), "\n"))
		s.files[name] = text.String()
	}
}

func (s *support) write(path string) error {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive, scrub := tar.NewWriter(zipped), describe.Scrubber(s.secrets)
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		data := []byte(scrub(s.files[name]))
		err := archive.WriteHeader(&tar.Header{Name: "support/" + name, Mode: 0o600, Size: int64(len(data)), ModTime: time.Now()})
		if err != nil {
			return err
		}
		if _, err := archive.Write(data); err != nil {
			return err
		}
	}
	if err := errors.Join(archive.Close(), zipped.Close()); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("%w; name a new file in a folder that exists", err)
	}
	_, err = packed.WriteTo(file)
	return errors.Join(err, file.Close())
}

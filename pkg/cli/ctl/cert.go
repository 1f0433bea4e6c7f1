package ctl

import (
	"context"
	"fmt"
	"io"
	"path"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) certList() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the authorities, and the certificate that each socket serves", Args: cli.Args(0), Example: "  ctl cert list",
		Long: `List the authorities, and the certificates of each connected node. A certificate's state says where it was read:

  served      from its socket, and it is the one in the file
  pending     from its socket, and the file has a newer one; or the kubelet has yet to get one
  stale       pending for so long that the process is being restarted
  stored      from its file, since it only calls out
  unanswered  from its file, since its socket does not answer`,
		RunE: a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
			list, err := c.Certificates(ctx)
			if err != nil {
				return err
			}
			return a.format.Print(cmd, list, func(w io.Writer) { printCertificates(w, list) })
		}),
	}
}

func printCertificates(w io.Writer, list *pb.ListCertificatesResponse) {
	rows := [][]string{{"AUTHORITY", "GENERATION", "SUBJECT", "SIGNS", "EXPIRES"}}
	for _, ca := range list.GetAuthorities() {
		rows = append(rows, []string{
			ca.GetName(), fmt.Sprint(ca.GetGeneration()), ca.GetSubject(), cli.YesNo(ca.GetSigner()), describeEnd(ca.GetExpireTime()),
		})
	}
	cli.Table(w, rows...)
	cli.Printf(w, "\n")
	rows = [][]string{{"NODE", "COMPONENT", "FILE", "SOCKET", "STATE", "SERIAL", "ISSUER", "EXPIRES"}}
	for _, c := range list.GetCertificates() {
		rows = append(rows, []string{
			c.GetNode(), c.GetComponent(), path.Base(c.GetPath()), c.GetSocket(), cli.Word(c.GetState()),
			fmt.Sprintf("%.12s", c.GetSerial()), c.GetIssuer(), describeEnd(c.GetExpireTime()),
		})
	}
	cli.Table(w, rows...)
}

func describeEnd(end *timestamppb.Timestamp) string {
	switch {
	case end == nil:
		return ""
	case end.AsTime().Before(time.Now()):
		return "EXPIRED " + cli.Ago(end.AsTime())
	}
	return end.AsTime().Format(time.DateOnly) + ", " + cli.In(end.AsTime())
}

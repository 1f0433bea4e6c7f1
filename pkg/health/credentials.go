package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// authorityWarning leaves time to choose the moment of a rotation.
	authorityWarning = 365 * 24 * time.Hour
	// AuthorityRenewal is how long before its end an authority is rotated unattended.
	AuthorityRenewal = keys.AuthorityRenewal
)

// seeRotation adds what only a rotation asks of a node.
func (s *Survey) seeRotation(rotation *storage.Rotation, node *Node, seen *operation.Node) {
	if keys.Named(rotation.GetKey()).Method == keys.CrossSigned {
		if held := s.Custody[node.Record.GetId()]; node.Record.GetController() != nil && held == nil {
			seen.Presence = operation.Absent
		} else if held != nil && held.GetIssuer() != rotation.GetGeneration() {
			seen.Behind = daemon + " on " + seen.Name + ": has yet to renew its certificate"
		}
		return
	}
	for _, certificate := range node.Report.GetCertificates() {
		switch state := certificate.GetState(); {
		case state != pb.CertificateState_CERTIFICATE_STATE_PENDING && state != pb.CertificateState_CERTIFICATE_STATE_STALE:
		case certificate.GetPath() == bundle.KubeletClientCertificate:
			seen.Uncertified = true
		default:
			seen.Behind = certificate.GetComponent() + " on " + seen.Name + ": still serves the certificate that it had before"
		}
	}
}

// Stale returns the processes that must restart to serve their certificates, as state.Restart names them.
func (s *Survey) Stale() (processes []string) {
	for _, node := range s.Nodes {
		for _, certificate := range node.Report.GetCertificates() {
			// Restarting what a node does not run would change nothing, and be done again and again.
			component := certificate.GetComponent()
			runs := component == bundle.Kubelet || node.Record.GetController() != nil && slices.Contains(bundle.Processes(), component)
			if node.Applied && runs && certificate.GetState() == pb.CertificateState_CERTIFICATE_STATE_STALE {
				processes = append(processes, state.Restart(node.Record.GetName(), component))
			}
		}
	}
	return processes
}

// credentialWarnings lists what will break certificates if it is left alone.
func (s *Survey) credentialWarnings() (warnings []*pb.Problem) {
	for _, name := range desired.Authorities() {
		if end, err := desired.Expiry(s.State, name); err == nil && end.Sub(s.Now) < authorityWarning {
			remedy := fmt.Sprintf("run `ctl rotate ca %s`, or it is rotated unattended from %s",
				name, end.Add(-AuthorityRenewal).Format(time.DateOnly))
			if s.State.Adopting() {
				remedy = "Eyewall can rotate it only once `ctl adopt` has ended"
			}
			warnings = append(warnings, &pb.Problem{Component: "authority", Advice: end.Sub(s.Now) > AuthorityRenewal, Message: fmt.Sprintf(
				"%s expires on %s; %s", operation.KeyTitle(name), end.Format(time.DateOnly), remedy)})
		}
	}
	for _, node := range s.Nodes {
		if skew := node.Report.GetClockSkew().AsDuration(); skew != 0 && node.Connected {
			side := map[bool]string{true: "ahead of", false: "behind"}[skew > 0]
			warnings = append(warnings, &pb.Problem{Node: node.Record.GetName(), Component: "clock", Message: fmt.Sprintf(
				"skew: it is %s %s the leader's, which can make certificates invalid; synchronise both", config.Duration(skew.Abs()), side)})
		}
	}
	return slices.Concat(warnings, s.inheritedWarnings(), s.leakWarnings())
}

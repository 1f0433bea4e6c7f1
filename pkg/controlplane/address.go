package controlplane

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/store"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// Move describes a change of address.
type Move struct {
	Name string
	// Server is the controller's new HOST:PORT.
	Server   string
	From, To []string
	Warnings []string
}

// ChangeAddress gives a stopped controller, which is the only one, other addresses. It calls confirm before it
// writes anything, unless it has them already. If it is cut short, the controller does not run until it is repeated.
func ChangeAddress(directory string, addresses []string, confirm func(Move) error) (move Move, already bool, err error) {
	dir := dataDir(directory)
	lock, own, err := dir.open()
	if err != nil {
		return move, false, err
	}
	defer lock.Close()
	s, err := store.Read(dir.path(raftDir))
	if err != nil {
		return move, false, err
	}
	self, err := soleController(s, own.self)
	if err != nil {
		return move, false, err
	}
	resolver := desired.NewResolver(own.keys)
	cluster, err := resolver.Newest(s)
	if err != nil {
		return move, false, err
	}
	moved := proto.CloneOf(self)
	moved.Addresses = addresses
	if err := checkFree(s, cluster, moved); err != nil {
		return move, false, err
	}
	enrolment, err := identity.ReadCredentials(dir.path(layout.EnrolmentFile))
	if err != nil {
		return move, false, fmt.Errorf("%w; nodelet learns its address from that file, so copy %s/credentials.yaml there", err, layout.NodeletDir)
	}

	move = Move{Name: self.GetName(), Server: state.ServerAddress(moved), From: own.credentials.Addresses, To: addresses}
	recorded := slices.Equal(self.GetAddresses(), addresses)
	if recorded && slices.Equal(move.From, addresses) {
		return move, true, nil
	}
	move.Warnings = moveWarnings(s, cluster, move)
	if err := confirm(move); err != nil {
		return move, false, err
	}
	if !recorded {
		if err := dir.noteFormerServer(state.ServerAddress(self), move.Server); err != nil {
			return move, false, err
		}
		if s, err = dir.moveRaft(s, self, moved); err != nil {
			return move, false, err
		}
	}
	return move, false, dir.moveCredentials(s, resolver, own, enrolment)
}

// soleController refuses a cluster of several, whose raft and etcd would not find the one that moved.
func soleController(s state.State, who identity.Identity) (*storage.Node, error) {
	var others []string
	for _, node := range s.Controllers() {
		if node.GetId() != who.ID {
			others = append(others, node.GetName())
		}
	}
	self := s.Node(who.Name)
	switch {
	case len(others) > 0:
		return nil, fmt.Errorf("%s is not the only controller: the cluster also has %s. Remove this one with `ctl node remove`, "+
			"and join it again at its new address. If the others are gone for good, run `controlplane-d recover` first",
			who.Name, strings.Join(others, ", "))
	case self.GetId() != who.ID:
		return nil, fmt.Errorf("%s has not yet received the cluster's state, so it is not the only controller; "+
			"remove it with `ctl node remove`, and join it again at its new address", who.Name)
	}
	return self, nil
}

func checkFree(s state.State, cluster *config.Cluster, moved *storage.Node) error {
	if err := desired.CheckHost(cluster, moved, desired.OnLoopback(s)); err != nil {
		return err
	}
	for _, rival := range s.Rivals(moved) {
		if rival.GetId() != moved.GetId() {
			return fmt.Errorf("the worker %s holds the address %s; choose another with --address",
				rival.GetName(), strings.Join(rival.GetAddresses(), ","))
		}
	}
	return nil
}

func moveWarnings(s state.State, cluster *config.Cluster, move Move) (warnings []string) {
	for _, old := range move.From {
		switch {
		case slices.Contains(move.To, old):
		case slices.Contains(cluster.APIServer.Hosts, old):
			warnings = append(warnings, "apiServer.hosts has "+old+", where kubeconfigs, and nodes with no local proxy, look for the apiserver; "+
				"change it with `ctl config set` once the controller runs again")
		case regexp.MustCompile(`\b` + regexp.QuoteMeta(old) + `\b`).Match(cluster.YAML()):
			warnings = append(warnings, "the cluster file names "+old+", and stays as it is; look at it with `ctl config get`")
		}
	}
	for _, op := range s.Unfinished() {
		if state.Restarts(op) {
			warnings = append(warnings, fmt.Sprintf("operation %d (%s) is unfinished, and may fail while the controller moves",
				op.GetId(), op.GetSummary()))
		}
	}
	return warnings
}

// moveRaft founds raft anew on the same state, since its configuration holds the address. It takes over s.
func (d dataDir) moveRaft(s state.State, self, moved *storage.Node) (state.State, error) {
	// The flag is then rendered from the address. etcd ignores it once it has data, and the leader tells it the new peer URL.
	if member := moved.GetController().GetEtcd(); member != nil {
		member.InitialCluster = ""
	}
	// A kubelet is not restarted for its own flags, and --node-ip is one.
	kubelet := state.Restart(self.GetName(), bundle.Kubelet)
	if s.GetTarget().GetRenewals() == nil {
		s.Target.Renewals = map[string]uint32{}
	}
	s.Target.Renewals[kubelet] = restartsOf(s, kubelet) + 1
	for _, op := range s.Unfinished() {
		for _, phase := range op.GetPhases() {
			if renewals := phase.GetTarget().GetRenewals(); renewals[kubelet] > 0 {
				renewals[kubelet] = s.Target.Renewals[kubelet]
			}
		}
	}

	now := time.Now()
	s, _, err := state.Apply(s, &storage.Command{
		Time: timestamppb.New(now), Actor: "controller/" + self.GetName(), Action: &storage.Command_Note{Note: &storage.Note{}},
		Audit: fmt.Sprintf("change the address of %s from %s to %s",
			self.GetName(), strings.Join(self.GetAddresses(), ","), strings.Join(moved.GetAddresses(), ",")),
	})
	if err != nil {
		return s, err
	}
	if s, err = state.Refound(s, moved, 0, identity.NewID(), "", now); err != nil {
		return s, err
	}
	if err := d.draftRaft(s, moved); err != nil {
		return s, err
	}
	return s, d.supersedeRaft()
}

// restartsOf returns the highest count that a process can have been started with.
func restartsOf(s state.State, process string) uint32 {
	count := s.GetTarget().GetRenewals()[process]
	for _, op := range s.GetOperations() {
		count = max(count, state.CurrentPhase(op).GetTarget().GetRenewals()[process])
	}
	return count
}

// moveCredentials writes the controller's own last, since they tell whether the change is complete.
func (d dataDir) moveCredentials(s state.State, resolver *desired.Resolver, own *controller, enrolment *identity.Credentials) error {
	addresses := s.Node(own.self.Name).GetAddresses()
	// It may have been deleted on purpose.
	if admin, err := identity.ReadCredentials(d.path(layout.AdminFile)); err == nil {
		admin.Servers, admin.LearnedServers = rpc.WithFallbacks(s.Servers(), admin.Servers), nil
		if err := d.writeCredentials(layout.AdminFile, admin); err != nil {
			return err
		}
	}
	enrolment.Servers, enrolment.Addresses = s.Servers(), addresses
	if err := d.writeCredentials(layout.EnrolmentFile, enrolment); err != nil {
		return err
	}
	request, err := pki.RequestFor([]byte(own.credentials.Key))
	if err != nil {
		return err
	}
	certificate, err := resolver.SignIdentity(s, own.self, request, time.Now())
	if err != nil {
		return err
	}
	renewed := own.credentials.Renewed(string(desired.Trusted(s, state.EyewallCA)), string(certificate), own.credentials.Key)
	renewed.Servers, renewed.Addresses = s.Servers(), addresses
	return d.writeCredentials(credentialsFile, renewed)
}

// checkMoveComplete refuses to serve at one address while the state sends the nodes to another.
func checkMoveComplete(s state.State, own *controller) error {
	if !s.Exists() {
		return nil
	}
	if self := s.Node(own.self.Name); self.GetId() == own.self.ID && !slices.Equal(self.GetAddresses(), own.credentials.Addresses) {
		return fmt.Errorf("a change of this controller's address was interrupted; finish it with `controlplane-d change-address --address %s`",
			strings.Join(self.GetAddresses(), ","))
	}
	return nil
}

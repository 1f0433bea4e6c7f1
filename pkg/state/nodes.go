package state

import (
	"bytes"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// SortedNodes returns every node, by name. The slice must not be modified. States whose nodes are the same may share it.
func (s State) SortedNodes() []*storage.Node { return s.indexed().nodes.sorted() }

// Controllers returns the controllers in the order in which they joined.
func (s State) Controllers() []*storage.Node { return slices.Clone(s.indexed().controllers) }

// ServerAddress returns the HOST:PORT of a controller's controlplane-d.
func ServerAddress(node *storage.Node) string {
	return net.JoinHostPort(node.GetAddresses()[0], strconv.Itoa(int(node.GetController().GetPort())))
}

// Servers returns the HOST:PORT of every controlplane-d.
func (s State) Servers() []string {
	var servers []string
	for _, node := range s.Controllers() {
		servers = append(servers, ServerAddress(node))
	}
	return servers
}

// Enrolled returns the record that an earlier join of the same host made, or nil.
func (s State) Enrolled(candidate *storage.Node) *storage.Node {
	node := s.Node(candidate.GetName())
	if node != nil && bytes.Equal(node.GetKeyHash(), candidate.GetKeyHash()) &&
		slices.Equal(node.GetAddresses(), candidate.GetAddresses()) && node.GetRole() == candidate.GetRole() &&
		bytes.Equal(node.GetController().GetKeyHash(), candidate.GetController().GetKeyHash()) {
		return node
	}
	return nil
}

// Rivals returns the nodes that hold a candidate's name, its key or one of its addresses, by name.
func (s State) Rivals(candidate *storage.Node) []*storage.Node {
	x := s.indexed()
	keyHolder, _ := x.byKey.Get(string(candidate.GetKeyHash()))
	rivals := []*storage.Node{s.Node(candidate.GetName()), keyHolder}
	for _, address := range candidate.GetAddresses() {
		holder, _ := x.byAddress.Get(address)
		rivals = append(rivals, holder)
	}
	slices.SortFunc(rivals, byName)
	return slices.DeleteFunc(slices.Compact(rivals), func(rival *storage.Node) bool { return rival == nil })
}

func sharedAddress(a, b *storage.Node) string {
	for _, address := range a.GetAddresses() {
		if slices.Contains(b.GetAddresses(), address) {
			return address
		}
	}
	return ""
}

// CheckEnrolment refuses a new node that its token, the other nodes or the pod range do not allow.
func (s State) CheckEnrolment(enroll *storage.EnrollNode, now time.Time) error {
	node := enroll.GetNode()
	token := s.JoinToken(node.GetJoinTokenId())
	if token == nil {
		return refusal.Unauthenticated.Errorf("wrong token: the join token is unknown to this cluster")
	}
	if err := CheckToken(token, node.GetRole(), now); err != nil {
		return err
	}
	if enroll.GetRevision() != s.GetRevision() {
		return refusal.Unavailable.Errorf("the config changed during the join; try again")
	}
	rivals := s.Rivals(node)
	for _, rival := range rivals {
		switch {
		case bytes.Equal(rival.GetKeyHash(), node.GetKeyHash()):
			return refusal.Exists.Errorf("this host is enrolled already, as %s at %s; "+
				"join with that --name and --address, or run `nodelet leave` first",
				rival.GetName(), strings.Join(rival.GetAddresses(), ","))
		case slices.Contains(enroll.GetReplaces(), rival.GetId()) && rival.GetController() == nil:
		case rival.GetName() == node.GetName():
			return refusal.Exists.Errorf("the name %s is already held by another host, at %s; "+
				"choose another with --name, or run `ctl node remove` on that node first",
				node.GetName(), strings.Join(rival.GetAddresses(), ","))
		default:
			return refusal.Exists.Errorf("the address %s is already held by another host, %s; "+
				"choose another with --address, or run `ctl node remove` on that node first",
				sharedAddress(rival, node), rival.GetName())
		}
	}
	if s.NodeCount()-len(rivals) >= int(enroll.GetMaxNodes()) {
		return refusal.Precondition.Errorf("the pod network has no room for another node: network.podCIDR and the provider allow %d; "+
			"remove a node first", enroll.GetMaxNodes())
	}
	return nil
}

// enrollNode returns the node's ID.
func (s State) enrollNode(c *storage.Command, enroll *storage.EnrollNode) (string, error) {
	if earlier := s.Enrolled(enroll.GetNode()); earlier != nil {
		return earlier.GetId(), nil
	}
	if err := s.CheckEnrolment(enroll, c.GetTime().AsTime()); err != nil {
		return "", err
	}
	node := shallow(enroll.GetNode())
	for _, rival := range s.Rivals(node) {
		s.bury(rival, &storage.RemovedNode{RemoveTime: c.GetTime(), Reason: "the new host " + node.GetName() + " took its place"})
	}
	node.JoinTime, node.Subnet = c.GetTime(), s.freeSubnet(node.GetName(), enroll.GetMaxNodes())
	s.setNode(node.GetName(), node)

	token := shallow(s.JoinToken(node.GetJoinTokenId()))
	token.Uses++
	s.setTokens(map[string]*storage.JoinToken{token.GetId(): token})
	return node.GetId(), nil
}

// freeSubnet prefers the subnet that the name last had, then one that no removed node had, whose
// pods may still be running somewhere.
func (s State) freeSubnet(name string, count uint32) uint32 {
	var namesake *storage.RemovedNode
	for removed := range s.index.namesakes(name) {
		if namesake == nil || removed.GetRemoveTime().AsTime().After(namesake.GetRemoveTime().AsTime()) {
			namesake = removed
		}
	}
	if _, vacant := s.index.vacated.Get(namesake.GetSubnet()); namesake != nil && vacant {
		return namesake.GetSubnet()
	}
	if subnet := s.index.firstUnclaimed(); subnet < count {
		return subnet
	}
	if subnet, _, found := s.index.vacated.Min(); found {
		return min(subnet, count)
	}
	return count
}

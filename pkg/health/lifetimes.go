package health

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// listedOfGroup keeps the answer for thousands of nodes to a screenful.
	listedOfGroup = 10
	// maxGroups is several times the paths that a controller has, and bounds what a node can make up.
	maxGroups = 100
)

// NextTokenRotation returns when the schedule replaces the bootstrap token.
func NextTokenRotation(s state.State, cluster *config.Cluster) time.Time {
	current := s.Key(state.BootstrapToken, desired.Signer(s, state.BootstrapToken))
	return current.GetCreateTime().AsTime().Add(cluster.BootstrapToken.RotateEvery.Std())
}

// KeyLifetimes returns every generation that is accepted, with its end and its next rotation.
func (s *Survey) KeyLifetimes() ([]*pb.KeyLifetime, error) {
	c, err := s.Resolver.Newest(s.State)
	if err != nil {
		return nil, err
	}
	var all []*pb.KeyLifetime
	for _, name := range desired.KeyNames() {
		rotation, signer := s.State.Rotating(name), desired.Signer(s.State, name)
		generations := slices.Clone(s.State.Trust(name).GetAccepted())
		if made := rotation.GetRotation().GetGeneration(); made != 0 && !slices.Contains(generations, made) {
			generations = append(generations, made)
		}
		slices.Sort(generations)
		for _, generation := range slices.Backward(generations) {
			key := s.State.Key(name, generation)
			life := &pb.KeyLifetime{
				Name: name, Generation: generation, Current: generation == signer, Operation: rotation.GetId(),
				CreateTime: key.GetCreateTime(), EndTime: key.GetRetireTime(),
			}
			due := life.GetCurrent() && rotation == nil && !s.State.Adopting()
			switch keys.Named(name).Material {
			case keys.Authority:
				certs, err := pki.ParseCertificates(key.GetPublic())
				if err != nil {
					return nil, err
				}
				if life.EndTime = timestamppb.New(certs[0].NotAfter); due {
					life.RotateTime = timestamppb.New(certs[0].NotAfter.Add(-AuthorityRenewal))
				}
			case keys.Token:
				if due {
					life.RotateTime = timestamppb.New(NextTokenRotation(s.State, c))
				}
			default:
			}
			if rotation != nil && generation < signer {
				if end, overlaps := operation.OverlapEnd(rotation); overlaps && (life.GetEndTime() == nil || end.Before(life.GetEndTime().AsTime())) {
					life.EndTime = timestamppb.New(end)
				}
			}
			all = append(all, life)
		}
	}
	return append(all, &pb.KeyLifetime{
		Name: keys.Sealing, Generation: s.State.GetSealingGeneration(), Current: true, Operation: s.State.Rotating(keys.Sealing).GetId(),
	}), nil
}

// CertificateGroups returns the connected nodes' certificates whose node, component or path has search in it.
func (s *Survey) CertificateGroups(search string) (groups []*pb.CertificateGroup) {
	byPath, ofControllers := map[[2]string][]*pb.CertificateStatus{}, map[[2]string]int{}
	for i := range s.Nodes {
		if !s.Nodes[i].Connected {
			continue
		}
		for _, c := range s.Nodes[i].Report.GetCertificates() {
			if strings.Contains(c.GetNode(), search) || strings.Contains(c.GetComponent(), search) || strings.Contains(c.GetPath(), search) {
				key := [2]string{c.GetComponent(), c.GetPath()}
				if byPath[key] = append(byPath[key], c); s.Nodes[i].Record.GetController() != nil {
					ofControllers[key]++
				}
			}
		}
	}
	// What a worker makes up must not crowd out what the controllers, or more nodes, have.
	inOrder := func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }
	paths := slices.SortedFunc(maps.Keys(byPath), func(a, b [2]string) int {
		return cmp.Or(cmp.Compare(ofControllers[b], ofControllers[a]), cmp.Compare(len(byPath[b]), len(byPath[a])), inOrder(a, b))
	})
	paths = paths[:min(len(paths), maxGroups)]
	slices.SortFunc(paths, inOrder)
	for _, key := range paths {
		all := byPath[key]
		slices.SortFunc(all, func(a, b *pb.CertificateStatus) int {
			return cmp.Or(cmp.Compare(settled(a), settled(b)), cmp.Compare(a.GetExpireTime().GetSeconds(), b.GetExpireTime().GetSeconds()),
				strings.Compare(a.GetNode(), b.GetNode()))
		})
		groups = append(groups, &pb.CertificateGroup{First: all[:min(len(all), listedOfGroup)], Count: uint32(len(all))})
	}
	return groups
}

// settled is 1 for a certificate that is as it should be, and else 0.
func settled(c *pb.CertificateStatus) int {
	if c.GetState() == pb.CertificateState_CERTIFICATE_STATE_STORED || c.GetState() == pb.CertificateState_CERTIFICATE_STATE_SERVED {
		return 1
	}
	return 0
}

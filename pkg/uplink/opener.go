package uplink

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// certificatesField is the number of a Spec's certificates, which are most of a worker's own part and seldom change.
const certificatesField = 3

// opener is bundle.Open for one bundle after another. A part that it has checked is not hashed again, and keeps its certificates.
type opener struct{ last []openPart }

type openPart struct {
	hash         string
	data         []byte
	certificates []*pb.Certificate
	// rest are the stretches of data that hold the other fields.
	rest [][]byte
}

// is goes by the very bytes that were checked, which bundle.Fill hands on, and not by what a part says of itself.
func (p openPart) is(part *pb.Part) bool {
	data := part.GetData()
	return p.hash == part.GetHash() && len(data) == len(p.data) && len(data) > 0 && &data[0] == &p.data[0]
}

func (o *opener) open(parts []*pb.Part) (*pb.Spec, error) {
	spec, opened := &pb.Spec{}, make([]openPart, len(parts))
	for i, part := range parts {
		known := slices.IndexFunc(o.last, func(p openPart) bool { return p.is(part) })
		stretches, before := [][]byte{part.GetData()}, len(spec.GetCertificates())
		if known >= 0 {
			opened[i] = o.last[known]
			stretches, spec.Certificates = opened[i].rest, append(spec.Certificates, opened[i].certificates...)
		} else if sum := sha256.Sum256(part.GetData()); hex.EncodeToString(sum[:]) != part.GetHash() {
			return nil, fmt.Errorf("bundle part %.12s does not match its hash", part.GetHash())
		}
		for _, data := range stretches {
			if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(data, spec); err != nil {
				return nil, fmt.Errorf("decode bundle part %.12s: %w", part.GetHash(), err)
			}
		}
		if known < 0 {
			opened[i] = openPart{part.GetHash(), part.GetData(), spec.GetCertificates()[before:], withoutCertificates(part.GetData())}
		}
	}
	o.last = opened
	return spec, nil
}

// withoutCertificates takes an encoded Spec that is known to decode.
func withoutCertificates(data []byte) (rest [][]byte) {
	from := 0
	for at := 0; at < len(data); {
		number, kind, size := protowire.ConsumeField(data[at:])
		if size < 0 {
			break
		}
		if number == certificatesField && kind == protowire.BytesType {
			if from < at {
				rest = append(rest, data[from:at])
			}
			from = at + size
		}
		at += size
	}
	return append(rest, data[from:])
}

package leader

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestProgressIsDatedWhenItChangesAndOutlastsAStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		term, node := NewTerm(Options{}), &storage.Node{Id: "1"}
		session := term.Connect(node, &pb.Report{Progress: 7})
		if seen := term.sessions.observation("1"); !seen.Progressed.IsZero() {
			t.Error("progress from before this leader counts")
		}
		progressed := time.Now()
		session.Report(&pb.Report{Progress: 8})
		time.Sleep(time.Minute)
		session.Report(&pb.Report{Progress: 8, Components: []*pb.ComponentStatus{{Name: bundle.Etcd, Healthy: true}}})
		lost := time.Now()
		session.Close()
		time.Sleep(time.Minute)
		term.Connect(node, &pb.Report{Progress: 8})
		if seen := term.sessions.observation("1"); !seen.Progressed.Equal(progressed) || !seen.EtcdLost.Equal(lost) || !seen.Connected {
			t.Errorf("got %+v", seen)
		}
	})
}

package dashboard

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/shlex"
	"pgregory.net/rapid"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestACommandKeepsItsWordsApart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.StringMatching("[a-z '\"$`;#\\\\\n*~]{1,8}"), 1, 4).Draw(t, "words")
		line := (&visit{cluster: Cluster{Flags: words[1:]}}).command(words[0])
		if got, err := shlex.Split(line); err != nil || !slices.Equal(got[1:], words) {
			t.Fatalf("%s reads as %q, %v", line, got, err)
		}
	})
}

func FuzzSpansAndSectionsLoseNoText(f *testing.F) {
	f.Add("run `ctl status` now")
	f.Add("  an item with no title\nTitle:\n  one `odd\n")
	f.Fuzz(func(t *testing.T, text string) {
		var joined, items strings.Builder
		for _, s := range spans(text) {
			joined.WriteString(map[bool]string{true: "`" + s.Text + "`", false: s.Text}[s.Code])
		}
		for _, s := range sections(text) {
			items.WriteString(s.Title + strings.Join(s.Lines, ""))
		}
		bare := strings.NewReplacer(" ", "", ":", "", "\n", "").Replace
		if joined.String() != text || bare(items.String()) != bare(text) {
			t.Errorf("%q became %q and %q", text, joined.String(), items.String())
		}
	})
}

func TestAFleetIsWhatItsMessagesSay(t *testing.T) {
	name := rapid.StringMatching("[a-e]")
	rapid.Check(t, func(t *rapid.T) {
		nodes, want := &fleet{}, map[string]uint32{}
		for step := range uint32(10) {
			before, had := nodes, slices.Clone(nodes.sorted)
			removed := rapid.SliceOfN(name, 0, 2).Draw(t, "removed")
			for _, name := range removed {
				delete(want, name)
			}
			var changed []*pb.Node
			for _, name := range rapid.SliceOfN(name, 0, 3).Draw(t, "changed") {
				changed, want[name] = append(changed, &pb.Node{Name: name, Revision: step}), step
			}
			nodes = nodes.with(changed, removed)
			for i, node := range nodes.sorted {
				if revision, there := want[node.GetName()]; !there || revision != node.GetRevision() ||
					i > 0 && nodes.sorted[i-1].GetName() >= node.GetName() {
					t.Fatalf("got %v, want %v", nodes.sorted, want)
				}
			}
			if len(nodes.sorted) != len(want) || !slices.Equal(before.sorted, had) || len(before.byName) != len(had) {
				t.Fatalf("got %v, want %v; the one before is now %v", nodes.sorted, want, before.sorted)
			}
		}
	})
}

func TestASnapshotIsNotLiveAfterASleep(t *testing.T) {
	heard := time.Now()
	s := &snapshot{link: live, heard: heard, session: &session{}}
	if woken := s.at(heard.Add(time.Hour)); s.at(heard.Add(time.Second)) != s || woken.link == live || woken.session != nil {
		t.Errorf("after an hour it is %+v", woken)
	}
}

func TestScrubbingReachesEveryTextButNames(t *testing.T) {
	const secret = "production"
	key := []string{"-----BEGIN PRIVATE KEY-----", "c2VjcmV0", "-----END PRIVATE KEY-----", "after"}
	host := &pb.GetHostResponse{Labels: []string{secret}, Node: &pb.Node{
		Name: secret, Pool: secret, Message: "in " + secret, Host: &pb.HostFacts{Os: "a\u202eb"},
		Components: []*pb.ComponentStatus{{Name: secret, Log: slices.Clone(key)}},
	}}
	newScrubber([]string{secret}).message(host)
	node := host.GetNode()
	if text := host.String(); strings.Count(text, secret) != 2 || node.GetName() != secret || node.GetPool() != secret ||
		strings.Contains(text, key[1]) || !strings.Contains(text, "after") || node.GetHost().GetOs() != "a\ufffdb" {
		t.Errorf("got %s", text)
	}
}

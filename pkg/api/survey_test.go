package api_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (c *cluster) viewer() pb.SurveyServiceClient {
	return pb.NewSurveyServiceClient(c.issue("v", pb.AccessRole_ACCESS_ROLE_VIEWER, time.Hour))
}

func TestWatchClusterSendsAllThenChangesAndBeatsUntilItsCallerIsRevoked(t *testing.T) {
	c := start(t)
	c.join("w1")
	stream := testca.Must(c.viewer().WatchCluster(c.ctx, &pb.WatchClusterRequest{}))
	next := func(wanted func(*pb.WatchClusterResponse) bool) *pb.WatchClusterResponse {
		for {
			if news := testca.Must(stream.Recv()); wanted(news) {
				return news
			}
		}
	}
	ofNodes := func(news *pb.WatchClusterResponse) bool { return len(news.GetNodes())+len(news.GetRemovedNodes()) > 0 }

	first := testca.Must(stream.Recv())
	listed := testca.Must(c.admin.ListNodes(c.ctx, &pb.ListNodesRequest{})).GetNodes()
	if !slices.EqualFunc(first.GetNodes(), listed, func(a, b *pb.Node) bool { return proto.Equal(a, b) }) ||
		first.GetOverview().GetStatus().GetNodes().GetEnrolled() != 2 || first.GetMore() {
		t.Fatalf("the first message is %v, and the nodes are %v", first, listed)
	}

	testca.Must(c.admin.RemoveNode(c.ctx, &pb.RemoveNodeRequest{Name: "w1"}))
	if got := next(ofNodes); len(got.GetNodes()) > 0 || !slices.Equal(got.GetRemovedNodes(), []string{"w1"}) ||
		got.GetOverview().GetSerial() <= first.GetOverview().GetSerial() {
		t.Errorf("after a removal comes %v", got)
	}
	c.join("w1")
	if got := next(ofNodes).GetNodes(); len(got) != 1 || got[0].GetName() != "w1" || got[0].GetAddresses()[0] == listed[1].GetAddresses()[0] {
		t.Errorf("after it has joined again come %v", got)
	}

	empty := func(news *pb.WatchClusterResponse) bool { return proto.Size(news) == 0 }
	next(empty)
	began := time.Now()
	// The bound leaves room for a busy machine.
	if next(empty); time.Since(began) > 5*time.Second {
		t.Errorf("the next empty message took %s", time.Since(began))
	}

	testca.Must(c.admin.RevokeAccess(c.ctx, &pb.RevokeAccessRequest{Name: "v"}))
	var err error
	for err == nil {
		_, err = stream.Recv()
	}
	c.wantRefusal(err, codes.Unauthenticated, "revoked")
}

func TestADiffGoesEitherWayAndShowsNobodyASecret(t *testing.T) {
	c := start(t)
	set := func(n int) *pb.ApplyChangeResponse {
		list := []string{
			"kubelet.config.maxPods=5N",
			"registries=[{name: r.example.com, username: u, password: hushN}]",
			"apiServer.extraEnv.A=hushN",
			"apiServer.extraFiles.a.txt.content=hushN",
			"apiServer.extraArgs=[--v=N, --x-secret=hushN, '--x-url=https://u:hushN@example.com', '--y-url=https://example.com?sig=hushN']",
			"etcd.patches=[{spec: {containers: [{name: side, image: 'side:1', env: [{name: A, value: hushN}]}]}}]",
			`addons=[{name: a, manifest: "{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: default}, stringData: {a: hushN}}"}]`,
			`staticPods=[{name: web, manifest: "{apiVersion: v1, kind: Pod, metadata: {name: web}, ` +
				`spec: {containers: [{name: web, image: 'web:1', args: [hushN]}]}}"}]`,
		}
		for i := range list {
			list[i] = strings.ReplaceAll(list[i], "N", fmt.Sprint(n))
		}
		return testca.Must(c.admin.ApplyChange(c.ctx, &pb.ApplyChangeRequest{Change: assignments(list...)}))
	}
	set(2)
	testca.Must(c.admin.ControlOperation(c.ctx,
		&pb.ControlOperationRequest{Id: set(3).GetOperation().GetId(), Control: pb.Control_CONTROL_ABORT}))
	set(4)
	var bases []uint32
	for _, revision := range testca.Must(c.admin.GetHistory(c.ctx, &pb.GetHistoryRequest{})).GetRevisions() {
		bases = append(bases, revision.GetBase())
	}
	if !slices.Equal(bases, []uint32{0, 1, 2, 2}) {
		t.Errorf("the revisions build on %v", bases)
	}

	maxPods, viewer := map[uint32]string{2: "52", 3: "53", 4: "54"}, c.viewer()
	for from := uint32(1); from <= 4; from++ {
		for to := uint32(1); to <= 4; to++ {
			request := &pb.GetDiffRequest{FromRevision: from, ToRevision: to}
			diff := testca.Must(c.admin.Survey().GetDiff(c.ctx, request))
			if strings.Contains(diff.String(), "hush") || !proto.Equal(diff, testca.Must(viewer.GetDiff(c.ctx, request))) {
				t.Errorf("from %d to %d, an admin sees %v", from, to, diff)
			}
			changed := map[string]*pb.FieldChange{}
			for _, field := range diff.GetFields() {
				changed[field.GetPath()] = field
			}
			pods := changed["kubelet.config.maxPods"]
			if from == to && len(changed) > 0 ||
				from != to && (pods.GetOld() != maxPods[from] || pods.GetNew() != maxPods[to] || changed["registries.r.example.com.password"] == nil) {
				t.Errorf("from %d to %d: %v", from, to, diff)
			}
			if lines := changed["apiServer.extraArgs"].GetDiff(); from != to && to > 1 && !slices.Contains(lines, fmt.Sprint("+ --v=", to)) {
				t.Errorf("from %d to %d, the flags change by %q", from, to, lines)
			}
		}
	}
	for _, request := range []*pb.GetDiffRequest{{ToRevision: 1}, {FromRevision: 1, ToRevision: 5}} {
		_, err := viewer.GetDiff(c.ctx, request)
		c.wantRefusal(err, codes.NotFound, "`ctl history`")
	}
}

func TestAViewerSeesAHostACourseAndLifetimes(t *testing.T) {
	t.Parallel()
	c := startWith(t, `bootstrapToken: {rotateEvery: 100h}
nodePools: [{name: default, labels: {b: "2", a: "1"}, taints: [{key: z, value: "1", effect: NoSchedule}, {key: x, effect: NoExecute}]}]`)
	viewer := c.viewer()
	node, _ := c.connect(c.join("w1"))
	if err := node.Send(&pb.ConnectRequest{Report: &pb.Report{Certificates: []*pb.CertificateStatus{{Path: "/a.crt"}}}}); err != nil {
		t.Fatal(err)
	}
	news := testca.Must(viewer.WatchCluster(c.ctx, &pb.WatchClusterRequest{}))
	var got *pb.GetHostResponse
	for len(got.GetCertificates()) == 0 {
		testca.Must(news.Recv())
		got = testca.Must(viewer.GetHost(c.ctx, &pb.GetHostRequest{Name: "w1"}))
	}
	if fmt.Sprint(got.GetLabels(), got.GetTaints()) != "[a=1 b=2] [x=:NoExecute z=1:NoSchedule]" || !got.GetNode().GetConnected() {
		t.Errorf("got %v", got)
	}
	_, err := viewer.GetHost(c.ctx, &pb.GetHostRequest{Name: "w2"})
	c.wantRefusal(err, codes.NotFound, "w2")

	course := testca.Must(viewer.GetCourse(c.ctx, &pb.GetCourseRequest{Id: 1}))
	if course.GetOperation().GetId() != 1 || !slices.Equal(course.GetCourse().GetPhases(), []string{"control plane", "addons"}) {
		t.Errorf("got %v", course)
	}
	_, err = viewer.GetCourse(c.ctx, &pb.GetCourseRequest{Id: 9})
	c.wantRefusal(err, codes.NotFound, "no operation 9")

	lifetimes := testca.Must(viewer.GetLifetimes(c.ctx, &pb.GetLifetimesRequest{Search: "w1"}))
	tokens := testca.Must(c.admin.ListBootstrapTokens(c.ctx, &pb.ListBootstrapTokensRequest{}))
	isToken := func(key *pb.KeyLifetime) bool { return key.GetName() == "bootstrap-token" }
	token := lifetimes.GetKeys()[slices.IndexFunc(lifetimes.GetKeys(), isToken)]
	if !proto.Equal(token.GetRotateTime(), tokens.GetNextRotationTime()) ||
		token.GetRotateTime().AsTime().Sub(token.GetCreateTime().AsTime()) != 100*time.Hour {
		t.Errorf("got %v, and the schedule is %v", token, tokens)
	}
	text := lifetimes.String()
	if len(lifetimes.GetCertificates()) != 1 || strings.Contains(text, "BEGIN") || strings.Contains(text, tokens.GetTokens()[0].GetId()) {
		t.Errorf("got %s", text)
	}
}

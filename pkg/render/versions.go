package render

import "github.com/eyewall-k8s/eyewall/pkg/config"

// A difference is something that older versions of the renderer lack. Its value is the first version that has it.
type difference uint32

const (
	// nodeCriticalControlPlane gives the control plane's pods the highest priority. The kubelet then
	// stops them last at a shutdown, and preempts them for no other pod.
	nodeCriticalControlPlane difference = 2
	// kubeProxyReadiness keeps a rollout of kube-proxy from the next node until the last one has answered for some seconds.
	kubeProxyReadiness difference = 2
	// patientReadiness gives a readiness probe the time that a slow or busy host takes to answer it.
	patientReadiness difference = 3
	// flannelReadiness keeps a rollout of flannel from the next node until the last one has its subnet and its rules.
	flannelReadiness difference = 3
	// coreDNSApart keeps CoreDNS's pods from sharing a node for as long as another could take one.
	coreDNSApart difference = 3
	// primaryFamilyFirst puts a dual-stack Node's addresses, and with them its pods', in the order of the cluster's ranges.
	primaryFamilyFirst difference = 3
	// privilegedSystem lets the pods in kube-system run whatever the default of PodSecurity is.
	privilegedSystem difference = 4
	// everyKindJudged makes a user's addon ready only once all of its objects are, and not just its workloads.
	everyKindJudged difference = 5
	// narrowBar keeps the policy that bars removed nodes away from the resources that no kubelet can write.
	narrowBar difference = 6
	// twoLearners lets a cluster's second and third members join etcd side by side.
	twoLearners difference = 7
	// earlyDNSReplicas counts a controller for CoreDNS from its enrolment, so that its pod starts beside its control plane.
	earlyDNSReplicas difference = 7
)

// lacks reports whether a config is rendered by a version from before a difference.
func lacks(c *config.Cluster, d difference) bool { return c.Release.Renderer() < uint32(d) }

package render

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func scheduler(t *Target, n Node) (*pb.Spec, error) {
	c := t.Configs.Managers
	p := newComponent(n, bundle.Scheduler, schedulerUser, c, c.Scheduler)
	p.restartWithKubelet(t)
	args, _, err := managerFlags(p, t.Keys.kubernetesCA(), n, bundle.SchedulerPort)
	if err != nil {
		return nil, err
	}
	p.extras = withKubeconfig(p.extras, p.credentialsDir()+"/"+kubeconfigFile)
	local := hostPort{n.localAddress(), bundle.SchedulerPort}
	return p.run(process{
		flags:     args,
		resources: requests("50m", "48Mi"),
		alive:     httpGet(corev1.URISchemeHTTPS, local.host, bundle.SchedulerPort, "/livez"),
		healthy:   &pb.Endpoint{Url: local.https() + "/readyz", CaFile: CAFile},
	})
}

// withKubeconfig names the scheduler's credentials in a user's --config file, because beside that
// flag the scheduler ignores --kubeconfig. A file that does not parse is left for it to report.
func withKubeconfig(extras config.Extras, path string) config.Extras {
	i := extraFileIndex(extras, "config")
	var settings document
	if i < 0 || yaml.Unmarshal([]byte(extras.ExtraFiles[i].Content), &settings) != nil || settings == nil {
		return extras
	}
	if unstructured.SetNestedField(settings, path, "clientConnection", "kubeconfig") != nil {
		return extras
	}
	if content, err := yaml.Marshal(settings); err == nil {
		extras.ExtraFiles = slices.Clone(extras.ExtraFiles)
		extras.ExtraFiles[i].Content = string(content)
	}
	return extras
}

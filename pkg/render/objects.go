package render

import (
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

const (
	// appLabel selects a component's pods. A selector is immutable, so neither it nor its values can change.
	appLabel = "k8s-app"
	// configHashAnnotation rolls the pods of a program that reads its config only at start.
	configHashAnnotation = "eyewall.io/config-hash"
)

func typeMeta(version schema.GroupVersion, kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: version.String(), Kind: kind}
}

func systemMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceSystem}
}

func appMeta(name, app string) metav1.ObjectMeta {
	meta := systemMeta(name)
	meta.Labels = map[string]string{appLabel: app}
	return meta
}

func appSelector(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{appLabel: app}}
}

func serviceAccount(name string) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{TypeMeta: typeMeta(corev1.SchemeGroupVersion, "ServiceAccount"), ObjectMeta: systemMeta(name)}
}

func configMap(name string, data map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{TypeMeta: typeMeta(corev1.SchemeGroupVersion, "ConfigMap"), ObjectMeta: systemMeta(name), Data: data}
}

// allow grants verbs on resources of one API group.
func allow(group string, resources []string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: verbs}
}

func clusterRole(name string, rules ...rbacv1.PolicyRule) *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{
		TypeMeta: typeMeta(rbacv1.SchemeGroupVersion, "ClusterRole"), ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: rules,
	}
}

func clusterRoleBinding(name, role string, subjects ...rbacv1.Subject) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		TypeMeta:   typeMeta(rbacv1.SchemeGroupVersion, "ClusterRoleBinding"),
		ObjectMeta: metav1.ObjectMeta{Name: name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   subjects,
	}
}

// systemRole returns a role in kube-system and its binding to the service account of the same name.
func systemRole(account string, rules ...rbacv1.PolicyRule) (*rbacv1.Role, *rbacv1.RoleBinding) {
	meta := systemMeta("eyewall:" + account)
	role := &rbacv1.Role{TypeMeta: typeMeta(rbacv1.SchemeGroupVersion, "Role"), ObjectMeta: meta, Rules: rules}
	return role, &rbacv1.RoleBinding{
		TypeMeta:   typeMeta(rbacv1.SchemeGroupVersion, "RoleBinding"),
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: role.Kind, Name: role.Name},
		Subjects:   []rbacv1.Subject{accountSubject(account)},
	}
}

// identity returns a service account, a cluster role with the rules, and the binding between them.
func identity(account string, rules ...rbacv1.PolicyRule) []runtime.Object {
	role := "eyewall:" + account
	return []runtime.Object{serviceAccount(account), clusterRole(role, rules...), clusterRoleBinding(role, role, accountSubject(account))}
}

func accountSubject(name string) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Name: name, Namespace: metav1.NamespaceSystem}
}

// podTemplate keeps an app on Linux nodes. If readOnce is not nil, a change to it rolls the pods.
func podTemplate(app string, readOnce *corev1.ConfigMap, pod corev1.PodSpec) corev1.PodTemplateSpec {
	pod.NodeSelector = map[string]string{corev1.LabelOSStable: "linux"}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{appLabel: app}}, Spec: pod}
	if readOnce != nil {
		var items []string
		for _, key := range slices.Sorted(maps.Keys(readOnce.Data)) {
			items = append(items, key, readOnce.Data[key])
		}
		template.Annotations = map[string]string{configHashAnnotation: fingerprint(items...)}
	}
	return template
}

// nodeDaemon runs a part of the network on every node's own network, under the service account of the same name.
func nodeDaemon(c *config.Cluster, name string, settings *corev1.ConfigMap, pod corev1.PodSpec) *appsv1.DaemonSet {
	pod.ServiceAccountName = name
	pod.HostNetwork = true
	pod.PriorityClassName = nodeCritical
	pod.SecurityContext = defaultSeccomp()
	pod.Tolerations = systemTolerations(c)
	return &appsv1.DaemonSet{
		TypeMeta:   typeMeta(appsv1.SchemeGroupVersion, "DaemonSet"),
		ObjectMeta: appMeta(name, name),
		Spec: appsv1.DaemonSetSpec{
			Selector: appSelector(name),
			Template: podTemplate(name, settings, pod),
			UpdateStrategy: appsv1.DaemonSetUpdateStrategy{
				Type: appsv1.RollingUpdateDaemonSetStrategyType,
				// With the default of one, a large cluster takes hours, and a single dead node stalls it.
				RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromString("10%"))},
			},
		},
	}
}

// deployment replaces one pod at a time, and needs no room for an extra one to begin.
func deployment(name string, replicas int, template corev1.PodTemplateSpec) *appsv1.Deployment {
	app := template.Labels[appLabel]
	return &appsv1.Deployment{
		TypeMeta:   typeMeta(appsv1.SchemeGroupVersion, "Deployment"),
		ObjectMeta: appMeta(name, app),
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(replicas)),
			Selector: appSelector(app),
			Template: template,
			Strategy: appsv1.DeploymentStrategy{
				Type:          appsv1.RollingUpdateDeploymentStrategyType,
				RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(1))},
			},
		},
	}
}

// serverEnv points a pod's in-cluster client at the address that its kubelet uses.
func serverEnv(t *Target) []corev1.EnvVar {
	server := nodeServer(t, t.Configs.Addons)
	return []corev1.EnvVar{
		{Name: "KUBERNETES_SERVICE_HOST", Value: server.host},
		{Name: "KUBERNETES_SERVICE_PORT", Value: strconv.Itoa(server.port)},
	}
}

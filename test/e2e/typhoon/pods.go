package typhoon

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// In these flags, @ stands for the folder of keys.
const (
	apiServerFlags = `advertise-address=$(POD_IP) allow-privileged=true anonymous-auth=false authorization-mode=Node,RBAC
		client-ca-file=@ca.crt enable-admission-plugins=NodeRestriction enable-bootstrap-token-auth=true
		etcd-cafile=@etcd-client-ca.crt etcd-certfile=@etcd-client.crt etcd-keyfile=@etcd-client.key
		kubelet-client-certificate=@apiserver.crt kubelet-client-key=@apiserver.key
		kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
		proxy-client-cert-file=@aggregation-client.crt proxy-client-key-file=@aggregation-client.key
		requestheader-client-ca-file=@aggregation-ca.crt requestheader-extra-headers-prefix=X-Remote-Extra-
		requestheader-group-headers=X-Remote-Group requestheader-username-headers=X-Remote-User
		service-account-issuer=https://kubernetes.default.svc.cluster.local
		service-account-jwks-uri=https://kubernetes.default.svc.cluster.local/openid/v1/jwks
		service-account-key-file=@service-account.pub service-account-signing-key-file=@service-account.key
		service-cluster-ip-range=10.3.0.0/16 tls-cert-file=@apiserver.crt tls-private-key-file=@apiserver.key`
	controllerManagerFlags = `kubeconfig=@controller-manager.conf leader-elect=true use-service-account-credentials=true
		authentication-kubeconfig=@controller-manager.conf authorization-kubeconfig=@controller-manager.conf client-ca-file=@ca.crt
		allocate-node-cidrs=true cluster-cidr=10.20.0.0/14 service-cluster-ip-range=10.3.0.0/16 configure-cloud-routes=false
		cluster-signing-cert-file=@ca.crt cluster-signing-key-file=@ca.key cluster-signing-duration=72h controllers=*,tokencleaner
		root-ca-file=@ca.crt service-account-private-key-file=@service-account.key`
	schedulerFlags = `kubeconfig=@scheduler.conf leader-elect=true
		authentication-kubeconfig=@scheduler.conf authorization-kubeconfig=@scheduler.conf`
)

// staticPod has no probe if healthPort is 0.
func staticPod(name, image, flags string, healthPort int32) *corev1.Pod {
	c := corev1.Container{
		Name: name, Image: image, Command: []string{name},
		VolumeMounts: []corev1.VolumeMount{{Name: "secrets", MountPath: strings.TrimSuffix(pkiDir, "/"), ReadOnly: true}},
	}
	for flag := range strings.FieldsSeq(strings.ReplaceAll(flags, "@", pkiDir)) {
		c.Command = append(c.Command, "--"+flag)
	}
	if strings.Contains(flags, "$(POD_IP)") {
		field := &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}
		c.Env = []corev1.EnvVar{{Name: "POD_IP", ValueFrom: &corev1.EnvVarSource{FieldRef: field}}}
	}
	if healthPort != 0 {
		c.LivenessProbe = &corev1.Probe{InitialDelaySeconds: 25, TimeoutSeconds: 15, ProbeHandler: corev1.ProbeHandler{
			HTTPGet: &corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTPS, Host: "127.0.0.1", Port: intstr.FromInt32(healthPort), Path: "/healthz"},
		}}
	}
	labels := map[string]string{"k8s-app": name, "tier": "control-plane"}
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceSystem, Labels: labels},
		Spec: corev1.PodSpec{
			HostNetwork: true, PriorityClassName: "system-cluster-critical", Containers: []corev1.Container{c},
			SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true), RunAsUser: new(int64(65534))},
			Volumes: []corev1.Volume{{Name: "secrets", VolumeSource: corev1.VolumeSource{
				HostPath: &corev1.HostPathVolumeSource{Path: c.VolumeMounts[0].MountPath},
			}}},
		},
	}
}

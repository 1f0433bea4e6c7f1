apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: false}, webhook: {enabled: true}, x509: {clientCAFile: /etc/kubernetes/ca.crt}}
authorization: {mode: Webhook}
healthzPort: 0
readOnlyPort: 0
rotateCertificates: true
cgroupDriver: systemd
clusterDNS: [10.3.0.10]
clusterDomain: cluster.local
staticPodPath: /etc/kubernetes/manifests
volumePluginDir: /var/lib/kubelet/volumeplugins
shutdownGracePeriod: 45s
shutdownGracePeriodCriticalPods: 30s
{{.KubeletConfig}}

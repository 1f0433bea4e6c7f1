# Sets every field to something other than its default.
apiVersion: eyewall/v1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
apiServer:
  hosts: [api.example.com, 192.0.2.10]
  externalPort: 443
  localProxy: true
  aggregation: true
  serviceAccountIssuer: https://oidc.example.com
  extraArgs:
    - --audit-policy-file=/etc/kubernetes/extra/audit.yaml
    - --audit-log-path=/var/log/audit/audit.log
  extraFiles:
    - name: audit.yaml
      content: |
        apiVersion: audit.k8s.io/v1
        kind: Policy
        rules:
          - level: Metadata
  extraVolumes:
    - {hostPath: /var/log/kubernetes/audit, mountPath: /var/log/audit}
    - {hostPath: /usr/share/zoneinfo, mountPath: /usr/share/zoneinfo, readOnly: true}
  extraEnv:
    TOKEN: hunter2
controllerManager:
  extraArgs: [--bind-address=0.0.0.0]
scheduler:
  extraArgs: [--v=2]
etcd:
  extraArgs: [--quota-backend-bytes=8589934592]
kubelet:
  config:
    maxPods: 200
    failSwapOn: false
    shutdownGracePeriod: 30s
  extraArgs: [--v=1]
  downloadURL: https://mirror.example.com/{version}/{arch}/kubelet
nodePools:
  - name: gpu
    labels:
      node-role.kubernetes.io/gpu: ""
      tier: gold
    taints: ["gpu=true:NoSchedule"]
    kubelet:
      config: {podPidsLimit: 0}
      extraArgs: [--node-labels=rack=r1]
  - name: spot
    ephemeral: true
    forgetAfter: 90s
network:
  provider: routed
  podCIDR: 10.64.0.0/16,fd00:64::/56
  serviceCIDR: 10.96.0.0/20,fd00:96::/112
  domain: prod.internal
components:
  coredns: {enable: false, keep: true}
  kubeProxy:
    mode: nftables
    config:
      conntrack: {maxPerCore: 0}
daemonSetTolerations: [gpu]
cloudProvider: external
images:
  registry: registry.example.com:5000/mirror
  overrides:
    etcd: registry.example.com/etcd:v3.6.17
bootstrapToken: {rotateEvery: 7d, overlap: 30m}
certificates: {lifetime: 90d, kubeletLifetime: 24h}
rollout: {timeout: 10m, maxUnavailable: 3}
staticPods:
  - name: vip
    pools: [controller]
    manifest: |
      apiVersion: v1
      kind: Pod
      metadata: {name: vip, namespace: kube-system}
      spec:
        hostNetwork: true
        containers:
          - name: vip
            image: registry.example.com/vip:v1
            ports: [{containerPort: 2112, name: metrics}]
            volumeMounts: [{name: state, mountPath: /state}]
        volumes:
          - {name: state, emptyDir: {}}
addons:
  - name: settings
    namespace: settings
    systemTolerations: true
    manifest: |
      apiVersion: v1
      kind: Secret
      metadata: {name: settings}
      stringData: {password: hunter2}

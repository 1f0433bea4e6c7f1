apiVersion: eyewall/v1
kind: Cluster
name: example
kubernetesVersion: v1.37.2
apiServer:
  hosts: [api.example.com, 198.51.100.7]
  externalPort: 443
  aggregation: true
  serviceAccountIssuer: https://issuer.example.com
  extraArgs:
    - --audit-policy-file=/etc/kubernetes/extra/audit.yaml
    - --audit-log-path=/var/log/audit/audit.log
  extraFiles:
    - name: audit.yaml
      content: |
        apiVersion: audit.k8s.io/v1
        kind: Policy
        rules: [{level: Metadata}]
  extraVolumes:
    - {hostPath: /var/log/kube-audit, mountPath: /var/log/audit}
    - {hostPath: /usr/share/zoneinfo, mountPath: /usr/share/zoneinfo, readOnly: true}
  extraEnv: {TZ: UTC, GOGC: "200"}
scheduler:
  extraArgs: [--profiling=true]
kubelet:
  config: {maxPods: 200, oomScoreAdj: 0}
  extraArgs: [--v=2]
nodePools:
  - name: spot
    labels: {example.com/lifecycle: spot, node-role.kubernetes.io/spot: ""}
    taints: [{key: example.com/spot, value: "true", effect: NoSchedule}]
    kubelet:
      config: {maxPods: 50}
    ephemeral: true
network:
  provider: routed
  podCIDR: 10.20.0.0/16,fd00:20::/56
  serviceCIDR: 10.3.0.0/16,fd00:3::/112
  domain: example.internal
components:
  kubeProxy:
    config: {conntrack: {maxPerCore: 0}}
daemonSetTolerations: [example.com/spot]
cloudProvider: external
images:
  registry: mirror.example.com
staticPods:
  - name: cache
    pools: [spot]
    manifest: |
      apiVersion: v1
      kind: Pod
      metadata: {name: cache}
      spec:
        containers: [{name: cache, image: "example.com/cache:1"}]
        volumes: [{name: scratch, emptyDir: {}}]
addons:
  - name: agent
    systemTolerations: true
    manifest: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: agent, namespace: kube-system, creationTimestamp: null}
      spec:
        selector: {matchLabels: {app: agent}}
        template:
          metadata: {labels: {app: agent}, creationTimestamp: null}
          spec:
            containers: [{name: agent, image: "example.com/agent:1"}]
            tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}]
      status: {}
      ---
      apiVersion: networking.k8s.io/v1
      kind: NetworkPolicy
      metadata: {name: deny-all, namespace: default}
      spec: {podSelector: {}}

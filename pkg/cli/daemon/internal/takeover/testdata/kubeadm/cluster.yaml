# Read from a running kubeadm cluster by `controlplane-d adopt --plan`. What it does not state has Eyewall's default.
apiVersion: eyewall/v1
kind: Cluster
name: kubernetes
kubernetesVersion: v1.34.3
apiServer:
  hosts:
    - "10.99.0.1"
  # The other names in the apiservers' certificates.
  extraSANs:
    - api.example.com
    - c1
    - c2
    - c3
  externalPort: 8443
  aggregation: true
  extraArgs:
    - --audit-log-maxage=7
    - --audit-log-path=/var/log/kubernetes/audit/audit.log
    - --audit-policy-file=/etc/kubernetes/extra/audit-policy.yaml
    # As today: /debug/pprof is served.
    - --profiling=true
    # As today: the discovery document names each apiserver's own address for the keys.
    - --service-account-jwks-uri=
    # As today: callers with no credentials are admitted, such as a load balancer's health checks.
    - --anonymous-auth=true
  extraFiles:
    - name: audit-policy.yaml
      content: |
        apiVersion: audit.k8s.io/v1
        kind: Policy
        omitStages: [RequestReceived]
        rules:
          - level: Metadata
            resources: [{group: "", resources: [secrets]}]
          - level: None
  extraVolumes:
    - hostPath: /var/log/kubernetes/audit
      mountPath: /var/log/kubernetes/audit
  resources:
    requests:
      cpu: 250m
      memory: "0"
controllerManager:
  extraArgs:
    - "--controllers=*,bootstrapsigner,tokencleaner"
    # As today: /debug/pprof is served.
    - --profiling=true
  resources:
    requests:
      cpu: 200m
      memory: "0"
scheduler:
  extraArgs:
    # As today: /debug/pprof is served.
    - --profiling=true
  resources:
    requests:
      cpu: 100m
      memory: "0"
etcd:
  extraArgs:
    - --feature-gates=InitialCorruptCheck=true
    - --snapshot-count=10000
  resources:
    requests:
      memory: 100Mi
# What all kubelets have that Eyewall's would not.
kubelet:
  config:
    cgroupDriver: systemd
    containerRuntimeEndpoint: unix:///var/run/containerd/containerd.sock
    evictionHard:
      imagefs.available: 0%
      imagefs.inodesFree: 0%
      nodefs.available: 0%
      nodefs.inodesFree: 0%
    failSwapOn: false
    imageGCHighThresholdPercent: 100
    oomScoreAdj: 0
    serializeImagePulls: true
    shutdownGracePeriod: 0s
    volumePluginDir: /usr/libexec/kubernetes/kubelet-plugins/volume/exec/
nodePools:
  # c1, c2, c3
  - name: controller
    labels:
      node.kubernetes.io/exclude-from-external-load-balancers: ""
    taints:
      - key: node-role.kubernetes.io/control-plane
        effect: NoSchedule
    # Controllers keep the taints that they have, and get none of Eyewall's.
    defaultTaint: false
  # w1
  - name: default
  # w2
  - name: batch
    labels:
      dedicated: batch
    taints:
      - key: dedicated
        value: batch
        effect: NoSchedule
    kubelet:
      config:
        maxPods: 50
network:
  # The cluster keeps its own pod network. The settings of this section can never change.
  provider: none
  podCIDR: 10.244.0.0/16
  serviceCIDR: 10.96.0.0/16
  domain: cluster.local
# The cluster keeps its own. Later, `ctl component enable NAME` takes one over with these settings.
components:
  coredns:
    enable: false
    replicas: 2
  kubeProxy:
    enable: false
    mode: iptables
    config:
      conntrack:
        maxPerCore: 0
        min: 0
      metricsBindAddress: "127.0.0.1:10249"
      oomScoreAdj: 0
daemonSetTolerations:
  - dedicated
images:
  overrides:
    # The etcd that runs. It stays at this version until you change or remove the line.
    etcd: registry.k8s.io/etcd:3.6.5-0
certificates:
  # As today. Eyewall's default is 72h.
  kubeletLifetime: 8760h

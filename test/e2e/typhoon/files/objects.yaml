apiVersion: v1
kind: Secret
type: bootstrap.kubernetes.io/token
metadata: {name: bootstrap-token-{{.TokenID}}, namespace: kube-system}
stringData: {token-id: "{{.TokenID}}", token-secret: "{{.TokenSecret}}", usage-bootstrap-authentication: "true"}
{{- range .Bindings}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{.Name}}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{.Role}}"}
subjects: [{{.Subject}}]
{{- end}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: kube-proxy, namespace: kube-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kubeconfig-in-cluster, namespace: kube-system}
data:
  kubeconfig: |
    apiVersion: v1
    clusters:
      - name: local
        cluster: {server: "{{.Server}}", certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt}
    users: [{name: pod, user: {tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token}}]
    contexts: [{name: local, context: {cluster: local, user: pod}}]
    current-context: local
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-proxy, namespace: kube-system, labels: {tier: node, k8s-app: kube-proxy}}
spec:
  selector: {matchLabels: {tier: node, k8s-app: kube-proxy}}
  template:
    metadata: {labels: {tier: node, k8s-app: kube-proxy}}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      serviceAccountName: kube-proxy
      tolerations:
        - {key: node-role.kubernetes.io/controller, operator: Exists}
        - {key: node.kubernetes.io/not-ready, operator: Exists}
      volumes: [{name: kubeconfig, configMap: {name: kubeconfig-in-cluster}}]
      containers:
        - name: kube-proxy
          image: {{index .Images "kube-proxy"}}
          securityContext: {privileged: true}
          env: [{name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          volumeMounts: [{name: kubeconfig, mountPath: /etc/kubernetes, readOnly: true}]
          command:
            - kube-proxy
            - --kubeconfig=/etc/kubernetes/kubeconfig
            - --hostname-override=$(NODE_NAME)
            - --cluster-cidr=10.20.0.0/14
            - --metrics-bind-address=0.0.0.0
            # The rest are the lab's: it has no IPVS, and must leave the machine's conntrack table alone.
            - --proxy-mode=iptables
            - --conntrack-max-per-core=0
            - --conntrack-min=0
            - --oom-score-adj=0
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: coredns, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:coredns"}
rules:
  - {apiGroups: [""], resources: [endpoints, services, pods, namespaces], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  Corefile: |
    .:53 {
        errors
        health {
            lameduck 5s
        }
        ready
        kubernetes cluster.local in-addr.arpa ip6.arpa {
            pods insecure
            fallthrough in-addr.arpa ip6.arpa
        }
        prometheus :9153
        forward . /etc/resolv.conf
        cache 30
        loop
        reload
        loadbalance
    }
---
apiVersion: v1
kind: Service
metadata: {name: coredns, namespace: kube-system, labels: {k8s-app: coredns}}
spec:
  clusterIP: 10.3.0.10
  selector: {k8s-app: coredns}
  ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53, protocol: TCP}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system, labels: {k8s-app: coredns}}
spec:
  replicas: 2
  selector: {matchLabels: {tier: control-plane, k8s-app: coredns}}
  template:
    metadata: {labels: {tier: control-plane, k8s-app: coredns}}
    spec:
      dnsPolicy: Default
      priorityClassName: system-cluster-critical
      serviceAccountName: coredns
      tolerations: [{key: node-role.kubernetes.io/controller, effect: NoSchedule}]
      volumes: [{name: config, configMap: {name: coredns}}]
      containers:
        - name: coredns
          image: {{.Images.coredns}}
          args: [-conf, /etc/coredns/Corefile]
          volumeMounts: [{name: config, mountPath: /etc/coredns, readOnly: true}]
          ports: [{name: dns, containerPort: 53, protocol: UDP}, {name: dns-tcp, containerPort: 53, protocol: TCP}]
          readinessProbe: {httpGet: {path: /ready, port: 8181}, periodSeconds: 2, timeoutSeconds: 5}

apiVersion: eyewall/v1
kind: Cluster
name: example
kubernetesVersion: v1.36.2
apiServer:
  hosts: [api.example.com]
  externalPort: 443
network:
  provider: cilium
components:
  coredns: {enable: false, keep: true}

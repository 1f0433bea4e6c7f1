apiVersion: eyewall/v1
kind: Cluster
name: example
kubernetesVersion: v1.34.3

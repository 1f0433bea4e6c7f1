# A pod network that is an addon. The host at 10.99.0.N bridges 10.20.N.0/24, and routes to the others.
# The probe image has no shell, so the pod borrows the host's programs.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: bridge-network, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: bridge-network}
  template:
    metadata:
      labels: {app: bridge-network}
    spec:
      hostNetwork: true
      terminationGracePeriodSeconds: 1
      containers:
        - name: network
          image: lab.test/probe:v1
          securityContext:
            capabilities: {add: [NET_ADMIN]}
          env:
            - {name: PATH, value: "/usr/sbin:/usr/bin:/sbin:/bin"}
            - name: HOST_IP
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
          command:
            - /bin/sh
            - -ec
            - |
              own=${HOST_IP##*.}
              for n in 11 21 22 23 24; do
                [ $n = $own ] || ip route replace 10.20.$n.0/24 via 10.99.0.$n
              done
              cat >/cni/new <<END
              {"cniVersion": "1.0.0", "name": "addon", "plugins": [{"type": "bridge", "bridge": "addon0", "isDefaultGateway": true,
                "ipam": {"type": "host-local", "subnet": "10.20.$own.0/24", "dataDir": "/run/addon-ipam"}}]}
              END
              mv /cni/new /cni/10-addon.conflist
              exec sleep infinity
          volumeMounts:
            - {name: cni, mountPath: /cni}
            - {name: usr, mountPath: /usr, readOnly: true}
            - {name: bin, mountPath: /bin, readOnly: true}
            - {name: sbin, mountPath: /sbin, readOnly: true}
            - {name: lib, mountPath: /lib, readOnly: true}
            - {name: lib64, mountPath: /lib64, readOnly: true}
      volumes:
        - {name: cni, hostPath: {path: /etc/cni/net.d}}
        - {name: usr, hostPath: {path: /usr}}
        - {name: bin, hostPath: {path: /bin}}
        - {name: sbin, hostPath: {path: /sbin}}
        - {name: lib, hostPath: {path: /lib}}
        - {name: lib64, hostPath: {path: /lib64, type: DirectoryOrCreate}}

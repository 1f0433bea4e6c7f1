#cloud-config
# The first controller, on Debian or Ubuntu.
# Replace what is in capitals. The secrets come from `ctl secrets generate`; see docs/install.md.
package_update: true
packages: [containerd, containernetworking-plugins, curl, nftables]
write_files:
  - path: /etc/eyewall/cluster.yaml
    encoding: b64
    content: CLUSTER_FILE_BASE64
  - path: /run/eyewall/secrets.yaml
    permissions: "0600"
    encoding: b64
    content: SECRETS_FILE_BASE64
runcmd:
  - |
    set -e
    mkdir -p /etc/containerd /opt/cni/bin && ln -sf /usr/lib/cni/* /opt/cni/bin/
    containerd config default | sed 's/SystemdCgroup = false/SystemdCgroup = true/' > /etc/containerd/config.toml
    systemctl restart containerd
    curl -fsSL --retry 10 -o /tmp/eyewall.deb DEB_URL
    echo 'DEB_SHA256  /tmp/eyewall.deb' | sha256sum -c
    dpkg --force-confold -i /tmp/eyewall.deb
    # On the other controllers, write controller.token in place of the two files, and run this instead:
    #   controlplane-d join --server SERVERS --token-file /run/eyewall/controller.token
    controlplane-d init -f /etc/eyewall/cluster.yaml --secrets-file /run/eyewall/secrets.yaml --if-absent --server OTHER_SERVERS
    rm -r /run/eyewall
    systemctl enable --now eyewall-controlplane eyewall-nodelet

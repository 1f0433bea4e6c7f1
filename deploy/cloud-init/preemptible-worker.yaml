#cloud-config
# A worker that drains and leaves when its cloud powers it off, on Debian or Ubuntu.
# Replace what is in capitals. The secrets come from `ctl secrets generate`; see docs/install.md.
package_update: true
packages: [containerd, containernetworking-plugins, curl, nftables]
write_files:
  - path: /run/eyewall/worker.token
    permissions: "0600"
    # From `ctl join-token create --role worker --pool POOL --ttl never`, for an ephemeral pool.
    content: WORKER_TOKEN
  - path: /etc/default/eyewall
    content: NODELET_FLAGS=--leave-on-shutdown
runcmd:
  - |
    set -e
    mkdir -p /etc/containerd /opt/cni/bin && ln -sf /usr/lib/cni/* /opt/cni/bin/
    containerd config default | sed 's/SystemdCgroup = false/SystemdCgroup = true/' > /etc/containerd/config.toml
    systemctl restart containerd
    curl -fsSL --retry 10 -o /tmp/eyewall.deb DEB_URL
    echo 'DEB_SHA256  /tmp/eyewall.deb' | sha256sum -c
    dpkg --force-confold -i /tmp/eyewall.deb
    nodelet join --server SERVERS --token-file /run/eyewall/worker.token
    rm -r /run/eyewall
    systemctl enable --now eyewall-nodelet

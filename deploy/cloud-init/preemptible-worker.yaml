#cloud-config
# A worker that drains and leaves when its cloud powers it off, on Debian or Ubuntu.
# Replace what is in capitals. The secrets come from `ctl secrets generate`; see docs/install.md.
# The sandbox image is the line of `ctl images -f cluster.yaml` with "/pause:".
# `journalctl -u eyewall-setup` says what the host waits for, or why it was refused.
package_update: true
packages: [containerd, containernetworking-plugins, curl, nftables]
write_files:
  - path: /etc/eyewall/worker.token
    permissions: "0600"
    # From `ctl join-token create --role worker --pool POOL --ttl never`, for an ephemeral pool.
    content: WORKER_TOKEN
  - path: /etc/default/eyewall
    content: NODELET_FLAGS=--leave-on-shutdown
  - path: /etc/systemd/system/eyewall-setup.service
    content: |
      [Unit]
      Description=Put this host into its Eyewall cluster
      Wants=network-online.target containerd.service
      After=network-online.target containerd.service
      # The last step removes this file. Until then, every boot tries again.
      ConditionPathExists=/etc/eyewall/worker.token
      [Service]
      Type=exec
      ExecStart=/bin/sh -ec '\
        nodelet join --keep-trying --server=SERVERS --token-file /etc/eyewall/worker.token; \
        systemctl enable --now eyewall-nodelet; \
        rm /etc/eyewall/worker.token'
      [Install]
      WantedBy=multi-user.target
runcmd:
  - |
    set -e
    mkdir -p /etc/containerd /opt/cni/bin && ln -sf /usr/lib/cni/* /opt/cni/bin/
    containerd config default | sed -E -e 's/SystemdCgroup = false/SystemdCgroup = true/' \
      -e '/\.registry\]$/,/config_path/ s|config_path = .*|config_path = "/etc/containerd/certs.d"|' \
      -e 's|^( *sandbox(_image)? = ).*|\1"SANDBOX_IMAGE"|' > /etc/containerd/config.toml
    systemctl restart containerd
    curl -fsSL --globoff --retry 20 --retry-all-errors -o /tmp/eyewall.deb 'DEB_URL'
    echo 'DEB_SHA256  /tmp/eyewall.deb' | sha256sum -c
    dpkg --force-confold -i /tmp/eyewall.deb
    systemctl enable --now eyewall-setup

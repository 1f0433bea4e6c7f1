#cloud-config
# The first controller, on Debian or Ubuntu.
# Replace what is in capitals. The secrets come from `ctl secrets generate`; see docs/install.md.
# The sandbox image is the line of `ctl images -f cluster.yaml` with "/pause:".
# The other servers are the other controllers' addresses, with commas between, or nothing for a lone controller.
# `journalctl -u eyewall-setup` says what the host waits for, or why it was refused.
package_update: true
packages: [containerd, containernetworking-plugins, curl, nftables]
write_files:
  - path: /etc/eyewall/cluster.yaml
    permissions: "0600"
    encoding: b64
    content: CLUSTER_FILE_BASE64
  - path: /etc/eyewall/secrets.yaml
    permissions: "0600"
    encoding: b64
    content: SECRETS_FILE_BASE64
  - path: /etc/systemd/system/eyewall-setup.service
    content: |
      [Unit]
      Description=Put this host into its Eyewall cluster
      Wants=network-online.target containerd.service
      After=network-online.target containerd.service
      # The last step removes this file. Until then, every boot tries again.
      ConditionPathExists=/etc/eyewall/secrets.yaml
      [Service]
      Type=exec
      # On the other controllers, write controller.token in place of the two files, name it in place of secrets.yaml, and begin with:
      #   controlplane-d join --keep-trying --server=SERVERS --token-file /etc/eyewall/controller.token
      ExecStart=/bin/sh -ec '\
        controlplane-d init --keep-trying --if-absent --server=OTHER_SERVERS \
          -f /etc/eyewall/cluster.yaml --secrets-file /etc/eyewall/secrets.yaml; \
        systemctl enable --now eyewall-controlplane eyewall-nodelet; \
        rm /etc/eyewall/secrets.yaml'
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

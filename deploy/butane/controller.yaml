# The first controller, on Flatcar, whose /usr is read-only.
# Replace what is in capitals. The secrets come from `ctl secrets generate`; see docs/install.md.
# The sandbox image is the line of `ctl images -f cluster.yaml` with "/pause:".
# The other servers are the other controllers' addresses, with commas between, or nothing for a lone controller.
# `journalctl -u eyewall-setup` says what the host waits for, or why it was refused.
variant: flatcar
version: 1.0.0
storage:
  files:
    - path: /opt/eyewall/release.tar.gz
      contents:
        source: https://ARCHIVE_HOST/ARCHIVE_PATH
    - path: /opt/cni/plugins.tar.gz
      contents:
        source: https://CNI_PLUGINS_HOST/CNI_PLUGINS_PATH
    - path: /etc/containerd/config.toml
      overwrite: true
      contents:
        inline: |
          version = 2
          oom_score = -999
          [plugins."io.containerd.grpc.v1.cri"]
          sandbox_image = "SANDBOX_IMAGE"
          [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
          runtime_type = "io.containerd.runc.v2"
          [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
          SystemdCgroup = true
          [plugins."io.containerd.grpc.v1.cri".registry]
          config_path = "/etc/containerd/certs.d"
    - path: /etc/eyewall/cluster.yaml
      mode: 0600
      contents:
        local: cluster.yaml
    - path: /etc/eyewall/secrets.yaml
      mode: 0600
      contents:
        local: secrets/secrets.yaml
systemd:
  units:
    # It would reboot all the controllers soon after each update. Reboot them in turn yourself, after `ctl node ok-to-stop`.
    - name: locksmithd.service
      mask: true
    - name: containerd.service
      enabled: true
      dropins:
        - name: 10-config.conf
          contents: |
            [Service]
            ExecStart=
            ExecStart=/usr/bin/containerd --config /etc/containerd/config.toml
    - name: eyewall-setup.service
      enabled: true
      contents: |
        [Unit]
        Description=Put this host into its Eyewall cluster
        Wants=network-online.target containerd.service
        After=network-online.target containerd.service
        # The last step removes this file. Until then, every boot tries again.
        ConditionPathExists=/etc/eyewall/secrets.yaml
        [Service]
        Type=exec
        TimeoutStartSec=infinity
        ExecStartPre=/usr/bin/sh -c 'echo "ARCHIVE_SHA256  /opt/eyewall/release.tar.gz" | sha256sum -c'
        ExecStartPre=/usr/bin/mkdir -p /opt/eyewall/bin /opt/cni/bin
        ExecStartPre=/usr/bin/tar -C /opt/cni/bin -xzf /opt/cni/plugins.tar.gz
        ExecStartPre=/usr/bin/tar -C /opt/eyewall/bin --strip-components=1 -xzf /opt/eyewall/release.tar.gz
        ExecStartPre=/usr/bin/sh -c 'cd /opt/eyewall/bin/systemd && sed -i s,/usr/bin/,/opt/eyewall/bin/, *.service && cp -R * /etc/systemd/system'
        # On the other controllers, write controller.token in place of the two files, name it in place of secrets.yaml, and begin with:
        #   controlplane-d join --keep-trying --server=SERVERS --token-file /etc/eyewall/controller.token
        ExecStart=/bin/sh -ec '\
          /opt/eyewall/bin/controlplane-d init --keep-trying --if-absent --server=OTHER_SERVERS \
            -f /etc/eyewall/cluster.yaml --secrets-file /etc/eyewall/secrets.yaml; \
          systemctl enable --now eyewall-controlplane eyewall-nodelet; \
          rm /etc/eyewall/secrets.yaml'
        [Install]
        WantedBy=multi-user.target

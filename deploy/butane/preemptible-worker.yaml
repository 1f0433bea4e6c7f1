# A worker that drains and leaves when its cloud powers it off, on Flatcar, whose /usr is read-only.
# Replace what is in capitals. The secrets come from `ctl secrets generate`; see docs/install.md.
# The sandbox image is the line of `ctl images -f cluster.yaml` with "/pause:".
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
    - path: /etc/eyewall/worker.token
      mode: 0600
      contents:
        # From `ctl join-token create --role worker --pool POOL --ttl never`, for an ephemeral pool.
        local: worker.token
    - path: /etc/default/eyewall
      contents:
        inline: NODELET_FLAGS=--leave-on-shutdown
systemd:
  units:
    # It would reboot all the workers soon after each update, with no drain. Replace them with newer ones instead.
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
        ConditionPathExists=/etc/eyewall/worker.token
        [Service]
        Type=exec
        TimeoutStartSec=infinity
        ExecStartPre=/usr/bin/sh -c 'echo "ARCHIVE_SHA256  /opt/eyewall/release.tar.gz" | sha256sum -c'
        ExecStartPre=/usr/bin/mkdir -p /opt/eyewall/bin /opt/cni/bin
        ExecStartPre=/usr/bin/tar -C /opt/cni/bin -xzf /opt/cni/plugins.tar.gz
        ExecStartPre=/usr/bin/tar -C /opt/eyewall/bin --strip-components=1 -xzf /opt/eyewall/release.tar.gz
        ExecStartPre=/usr/bin/sh -c 'cd /opt/eyewall/bin/systemd && sed -i s,/usr/bin/,/opt/eyewall/bin/, *.service && cp -R * /etc/systemd/system'
        ExecStart=/bin/sh -ec '\
          /opt/eyewall/bin/nodelet join --keep-trying --server=SERVERS --token-file /etc/eyewall/worker.token; \
          systemctl enable --now eyewall-nodelet; \
          rm /etc/eyewall/worker.token'
        [Install]
        WantedBy=multi-user.target

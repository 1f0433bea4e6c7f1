# A worker that drains and leaves when its cloud powers it off, on Flatcar, whose /usr is read-only.
# Replace what is in capitals. The secrets come from `ctl secrets generate`; see docs/install.md.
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
    - name: eyewall-setup.service
      enabled: true
      contents: |
        [Unit]
        Wants=network-online.target containerd.service
        After=network-online.target containerd.service
        ConditionPathExists=!/opt/eyewall/installed
        [Service]
        Type=oneshot
        Restart=on-failure
        RestartSec=5
        ExecStart=/usr/bin/sh -c 'echo "ARCHIVE_SHA256  /opt/eyewall/release.tar.gz" | sha256sum -c'
        ExecStart=/usr/bin/mkdir -p /opt/eyewall/bin /opt/cni/bin
        ExecStart=/usr/bin/tar -C /opt/cni/bin -xzf /opt/cni/plugins.tar.gz
        ExecStart=/usr/bin/tar -C /opt/eyewall/bin --strip-components=1 -xzf /opt/eyewall/release.tar.gz
        ExecStart=/usr/bin/sh -c 'cd /opt/eyewall/bin/systemd && sed -i s,/usr/bin/,/opt/eyewall/bin/, *.service && cp -R * /etc/systemd/system'
        ExecStart=/opt/eyewall/bin/nodelet join --server SERVERS --token-file /etc/eyewall/worker.token
        ExecStartPost=/usr/bin/rm /etc/eyewall/worker.token
        ExecStart=/usr/bin/systemctl daemon-reload
        ExecStart=/usr/bin/systemctl enable --now --no-block eyewall-nodelet
        ExecStart=/usr/bin/touch /opt/eyewall/installed
        [Install]
        WantedBy=multi-user.target

# The first controller, on Flatcar, whose /usr is read-only.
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
    - path: /etc/eyewall/cluster.yaml
      contents:
        local: cluster.yaml
    - path: /etc/eyewall/secrets.yaml
      mode: 0600
      contents:
        local: secrets/secrets.yaml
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
        # On the other controllers: controlplane-d join --server SERVERS --token-file /etc/eyewall/controller.token
        ExecStart=/opt/eyewall/bin/controlplane-d init -f /etc/eyewall/cluster.yaml --secrets-file /etc/eyewall/secrets.yaml --if-absent --server OTHER_SERVERS
        ExecStartPost=/usr/bin/rm /etc/eyewall/secrets.yaml
        ExecStart=/usr/bin/systemctl daemon-reload
        ExecStart=/usr/bin/systemctl enable --now --no-block eyewall-controlplane eyewall-nodelet
        ExecStart=/usr/bin/touch /opt/eyewall/installed
        [Install]
        WantedBy=multi-user.target

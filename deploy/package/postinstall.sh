#!/bin/sh
# Starts nothing: a host must init or join first. An upgrade restarts what runs, which stops neither the kubelet nor a pod.
set -e
if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl try-restart eyewall-controlplane.service eyewall-nodelet.service
fi

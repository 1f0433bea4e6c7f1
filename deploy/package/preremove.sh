#!/bin/sh
# dpkg says "remove" and rpm says 0 when this is no upgrade. Pods and data stay; `nodelet reset` is for those.
set -e
if { [ "$1" = remove ] || [ "$1" = 0 ]; } && [ -z "${DPKG_ROOT:-}" ]; then
  if [ -d /run/systemd/system ]; then
    systemctl disable --now eyewall-nodelet.service eyewall-controlplane.service
  fi
  # This refuses, and says why, if a nodelet runs outside the unit. The package can go all the same.
  /usr/bin/nodelet stop-kubelet || true
fi

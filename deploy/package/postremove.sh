#!/bin/sh
# After a downgrade to a nodelet that cannot adopt a kubelet, stops the one that would hold the ports against its own.
# Only now, with the other package's files in place, is that known, and so this cannot call `nodelet stop-kubelet`.
set -e
record=/run/eyewall-nodelet/kubelet.json
[ -z "${DPKG_ROOT:-}" ] && [ -f $record ] && [ -x /usr/bin/nodelet ] || exit 0
case $(/usr/bin/nodelet --help) in *stop-kubelet*) exit 0 ;; esac

recorded() { sed -n "s/.*\"$1\":\"\{0,1\}\([0-9a-f-]*\).*/\1/p" $record; }

# The ID alone may be a stranger's by now. After a process's name, field 1 is its state and 20 its start time.
running() {
  [ "$(recorded bootID)" = "$(cat /proc/sys/kernel/random/boot_id)" ] &&
    [ "$(sed -n 's/.*) \([^Z]\)/\1/p' "/proc/$(recorded pid)/stat" 2>/dev/null | cut -d ' ' -f 20)" = "$(recorded startTicks)" ]
}

restart=
if [ -d /run/systemd/system ] && systemctl --quiet is-active eyewall-nodelet.service; then
  restart=yes
  systemctl daemon-reload
  systemctl stop eyewall-nodelet.service
fi
for signal in TERM 0 0 0 0 0 0 0 0 0 KILL; do
  running || break
  kill -s $signal "$(recorded pid)" || break
  sleep 1
done
rm -rf /run/eyewall-nodelet
[ -z "$restart" ] || systemctl start eyewall-nodelet.service

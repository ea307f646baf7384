#!/usr/bin/env bash
# Runs a command in network, mount and PID namespaces of its own, where a kubelet can do no harm.
set -euo pipefail
if [ $$ != 1 ]; then
  exec unshare --net --mount --pid --fork --kill-child --mount-proc "$0" "$@"
fi

for folder in /run /var/log /var/lib; do mount -t tmpfs tmpfs "$folder"; done
# A kubelet wants these of the whole machine. It is shown them, and can change none.
for folder in /proc/sys/vm /proc/sys/kernel; do mount --bind -o ro "$folder" "$folder"; done
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1 vm/panic_on_oom=0 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  stand_in=$(mktemp -p /run)
  echo "${setting#*=}" >"$stand_in"
  mount --bind -o ro "$stand_in" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

ip link set lo up
ip link add pods type bridge
ip address add 10.244.0.1/24 dev pods
ip link set pods up
"$@"  # not exec: this shell reaps the containers' processes

#!/bin/busybox sh
# shellcheck shell=dash
# The first process of the machine that boot.sh starts.
set -e
/bin/busybox --install -s /bin
mkdir -p /proc /host /changes /new
mount -t proc proc /proc
for module in /modules/*; do insmod "$module"; done
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
mount -t tmpfs -o size=4g,mode=755 changes /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work root /new
mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t cgroup2 cgroup /new/sys/fs/cgroup
mount -t devtmpfs dev /new/dev
mkdir /new/dev/pts /new/dev/shm /new/scratch
mount -t devpts -o ptmxmode=666 pts /new/dev/pts
mount -t tmpfs shm /new/dev/shm
mount -t tmpfs scratch /new/scratch
for link in fd:fd fd/0:stdin fd/1:stdout fd/2:stderr; do ln -s "/proc/self/${link%:*}" "/new/dev/${link#*:}"; done
ip link set lo up
cp /command /bin/busybox /new/scratch/
export TMPDIR=/scratch
# shellcheck disable=SC2016
exec switch_root /new /bin/sh -c \
  'bash /scratch/command; echo "The command ended with status $?"; /scratch/busybox poweroff -f'

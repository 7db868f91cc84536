#!/bin/busybox sh
# shellcheck shell=dash
# PID 1 of the test VM: lays a throwaway layer over the host's files and runs /job.sh in them.
/bin/busybox --install -s /bin
set -e
trap 'poweroff -f' EXIT
mkdir -p /dev /proc /host /scratch /root
mount -t devtmpfs dev /dev
mount -t proc proc /proc
for module in /modules/*; do [ ! -e "$module" ] || insmod "$module"; done

mount -t virtiofs -o ro host /host
mount -t tmpfs scratch /scratch
mkdir /scratch/upper /scratch/work
programs=$(cat /programs) # a root for another architecture, or nothing
mount -t overlay -o "lowerdir=/host$programs,upperdir=/scratch/upper,workdir=/scratch/work" root /root
# The checkout is set aside, since that root lacks it, and the disk at /var/tmp may hide it.
checkout=$(cat /checkout)
mkdir /aside
if [ -n "$programs" ]; then tree=/host; else tree=/root; fi
mount -o bind "$tree$checkout" /aside
mount -t proc proc /root/proc
mount -t sysfs sys /root/sys
mount -t devtmpfs dev /root/dev
ln -s /proc/self/fd/0 /dev/stdin
mkdir -p /dev/shm
mount -t tmpfs shm /root/dev/shm
until [ -e /dev/nvme0n1 ] && [ -e /dev/nvme0n2 ]; do sleep 0.1; done
for disk in nvme0n1 nvme0n2; do # named in the order in which they answer
  case $(cat "/root/sys/block/$disk/nsid") in
    1) mount -t ext4 "/dev/$disk" /root/var/tmp ;;
    *) ln -s "$disk" /dev/disk-swap ;;
  esac
done
mkdir -p "/root$checkout"
mount -o move /aside "/root$checkout"
if grep -q cgroup_v1 /proc/cmdline; then
  mount -t tmpfs cgroups /root/sys/fs/cgroup
  mkdir /root/sys/fs/cgroup/memory
  mount -t cgroup -o memory memory /root/sys/fs/cgroup/memory
else
  mount -t cgroup2 cgroups /root/sys/fs/cgroup
  echo +memory >/root/sys/fs/cgroup/cgroup.subtree_control
fi
ip link set lo up
cp /job.sh /root/dev/job.sh
exec switch_root /root /bin/sh /dev/job.sh

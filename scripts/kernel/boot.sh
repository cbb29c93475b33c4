#!/usr/bin/env bash
# Runs a command as root under one of Debian's kernels, emulated, with no network. The command sees
# this machine's files, and its changes to them are dropped.
# Usage: boot.sh META-PACKAGE COMMAND...     Needs qemu-system-x86, busybox-static and cpio.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
package=$(apt-cache depends "$1" | awk '$1 == "Depends:" { print $2; exit }')
release=${package#linux-image-}
shift

kernel=${TOOLS_DIR:?run this through make}/kernels/$release
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
if [ ! -d "$kernel" ]; then
  (cd "$stage" && apt-get download -qq "$package" && dpkg-deb --extract ./*.deb unpacked)
  mkdir -p "$(dirname "$kernel")"
  mv "$stage/unpacked" "$kernel"
fi

mkdir -p "$stage"/initrd/{bin,modules}
cp "$(command -v busybox)" "$stage/initrd/bin/"
cp "$here/init.sh" "$stage/initrd/init"
place=10
# In the order of their dependence. One that is built in has no file.
for module in virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci netfs fscache \
  9pnet 9pnet_virtio 9p overlay; do
  find "$kernel" \( -name "$module.ko" -o -name "$module.ko.xz" \) \
    -exec cp {} "$stage/initrd/modules/$((place++))" \;
done
printf 'export PATH=%q HOME=%q; cd %q && exec' "$PATH" "$HOME" "$PWD" >"$stage/initrd/command"
printf ' %q' "$@" >>"$stage/initrd/command"
(cd "$stage/initrd" && find . | cpio --quiet --create --format newc >../initrd.cpio)

qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 6G -nic none -nographic -no-reboot -vga none \
  -kernel "$kernel/boot/vmlinuz-$release" -initrd "$stage/initrd.cpio" \
  -append 'console=ttyS0 loglevel=1 panic=-1 mitigations=off' \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
  </dev/null | tee "$stage/console"
grep -q '^The command ended with status 0' "$stage/console"

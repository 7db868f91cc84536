"""A QEMU VM that boots systemd on a throwaway layer over this machine's files, and takes commands.

Its network is closed. It reaches one port of this machine, and only if asked to.
"""

import contextlib
import json
import shlex
import socket
import subprocess
from pathlib import Path

from conftest import unavailable
from downloads import Missing, need, unpacked_kernel
from guest_machine import Guest, make_initramfs
from harness import eventually

HERE = Path(__file__).parent
KERNEL = "linux-image-cloud-amd64"
PATIENCE = 900  # emulation is slow


class Machine:
    def __init__(self, folder, inbound=None, outbound=None):
        """`inbound` is a port that is forwarded from loopback to the same one in the guest.
        `outbound` is (address and port in the guest, loopback port here)."""
        self.folder = folder
        self._network = "user,model=virtio-net-pci,restrict=on"
        if inbound:
            self._network += f",hostfwd=tcp:127.0.0.1:{inbound}-:{inbound}"
        if outbound:
            relay = f"{need('busybox')} nc 127.0.0.1 {outbound[1]}"
            self._network += f",guestfwd=tcp:{outbound[0]}-cmd:{relay}"
        self._running = contextlib.ExitStack()

    def __enter__(self):
        with self._running:
            try:
                self._boot()
            except Missing as reason:
                unavailable(str(reason))
            self._running = self._running.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def _spawn(self, command, log):
        with open(self.folder / log, "w") as file:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        self._running.callback(process.wait)
        self._running.callback(process.terminate)
        return process

    def _boot(self):
        work, kernel = self.folder, unpacked_kernel(KERNEL)
        job = shlex.join(["exec", "/bin/bash", str(HERE / "guest" / "boot.sh"), str(kernel)])
        initramfs = make_initramfs(work, Guest(kernel, ()), job)
        files = [need("virtiofsd", "/usr/libexec", "/usr/lib/qemu"), f"--socket-path={work}/fs"]
        files += ["-o", "source=/", "-o", "sandbox=chroot", "-o", "cache=always"]
        self._spawn(files, "virtiofsd.log")
        eventually((work / "fs").exists, "virtiofsd")

        qemu = [need("qemu-system-x86_64"), "-accel", "tcg", "-cpu", "qemu64", "-smp", "1"]
        qemu += ["-m", "4G", "-object", "memory-backend-memfd,id=ram,size=4G,share=on"]
        qemu += ["-numa", "node,memdev=ram", "-chardev", f"socket,id=fs,path={work}/fs"]
        qemu += ["-device", "vhost-user-fs-pci,chardev=fs,tag=host", "-nic", self._network]
        qemu += ["-chardev", f"socket,id=commands,path={work}/commands,server=on,wait=off"]
        qemu += ["-device", "virtio-serial-pci", "-device", "virtconsole,chardev=commands"]
        qemu += ["-device", "nvme,id=nvme,serial=test"]
        for number in (1, 2):  # init.sh waits for both, and mounts the first at /var/tmp
            with open(work / f"disk{number}", "wb") as image:
                image.truncate(2 << 30)
            qemu += ["-drive", f"file={image.name},if=none,format=raw,cache=unsafe,id=d{number}"]
            qemu += ["-device", f"nvme-ns,drive=d{number},nsid={number}"]
        subprocess.run([need("mkfs.ext4"), "-q", work / "disk1"], check=True)
        qemu += ["-display", "none", "-serial", "stdio", "-no-reboot", "-initrd", initramfs]
        qemu += ["-kernel", next(kernel.glob("boot/vmlinuz*"))]
        qemu += ["-append", "console=ttyS0 loglevel=1 panic=-1 mitigations=off oomcast_test_vm"]
        guest = self._spawn(qemu, "console.log")

        def booted():
            console = (work / "console.log").read_text(errors="replace")
            assert guest.poll() is None, console
            return "taking commands" in console

        eventually(booted, "the VM to boot", PATIENCE)

    def attempt(self, script):
        """The exit status and output of a bash script in the guest."""
        with socket.socket(socket.AF_UNIX) as channel:
            channel.settimeout(PATIENCE)
            channel.connect(str(self.folder / "commands"))
            channel.sendall(json.dumps(script).encode() + b"\n")
            with channel.makefile() as replies:
                return json.loads(replies.readline())

    def run(self, script):
        status, output = self.attempt(script)
        assert status == 0, f"{script}\n{output}"
        return output

    def write(self, path, text):
        self.run(f"mkdir -p {Path(path).parent}; printf %s {shlex.quote(text)} >{path}")

    def get(self, url):
        """The JSON at a URL in the guest, or None while nothing answers there."""
        status, output = self.attempt(f"sleep 1; busybox wget -q -O - {url}")
        return json.loads(output) if status == 0 else None

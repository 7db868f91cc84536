"""Boots one guest under QEMU, which sees the host's files read-only, and runs pytest in it."""

import re
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from downloads import need
from harness import BUILD, ROOT, TOOLS, eventually

MODULES = ("virtio_pci", "virtiofs", "overlay", "nvme", "ext4", "crc32c_generic")
ARM64 = TOOLS / "arm64"  # made by build-arm64.sh
LONGEST_SECONDS = 1500


@dataclass(frozen=True)
class Guest:
    kernel: Path
    tests: tuple  # arguments of pytest
    cgroup_version: int = 2
    arm64: bool = False
    node_mib: int = 640
    nodes: int = 1  # NUMA nodes with CPUs
    nodes_without_cpus: int = 0
    cpus: int = 2


def modules_in_load_order(kernel):
    files = {f.name.split(".")[0]: f for f in kernel.rglob("*.ko*")}
    ordered = {}

    def add(name):
        if name in ordered or name not in files:  # else it is built in
            return
        data = files[name].read_bytes()
        if files[name].suffix == ".xz":
            data = subprocess.check_output(["xz", "-dc", files[name]])
        for needed in re.search(rb"\0depends=([^\0]*)", data)[1].decode().split(","):
            add(needed)
        ordered[name] = data

    for name in MODULES:
        add(name)
    return ordered


def make_initramfs(work, guest, script):
    tree = work / "initramfs"
    (tree / "bin").mkdir(parents=True)
    (tree / "modules").mkdir()
    shutil.copy(ARM64 / "root/bin/busybox" if guest.arm64 else need("busybox"), tree / "bin")
    shutil.copy(Path(__file__).with_name("init.sh"), tree / "init")
    (tree / "init").chmod(0o755)
    (tree / "job.sh").write_text(script)
    (tree / "checkout").write_text(str(ROOT))
    (tree / "programs").write_text(str(ARM64 / "root") if guest.arm64 else "")
    for i, (name, data) in enumerate(modules_in_load_order(guest.kernel).items()):
        (tree / "modules" / f"{i:02}-{name}.ko").write_bytes(data)
    pack = f"find . | {need('cpio')} --quiet -o -H newc > ../initramfs.cpio"
    subprocess.run(pack, shell=True, cwd=tree, check=True)
    return work / "initramfs.cpio"


def guest_script(guest):
    build = ARM64 / "build" if guest.arm64 else BUILD
    command = ["env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", f"OOMCAST_BUILD={build}", "CI=true"]
    command += ["python3", "-B", "-m", "pytest", "--color=no", "-q", *guest.tests]
    return (
        f"cd {shlex.quote(str(ROOT))}\nuname -rm\n{shlex.join(command)}\n"
        'echo "guest exit status $?"\necho o >/proc/sysrq-trigger\nread -r _\n'
    )


def qemu_command(work, guest):
    if guest.arm64:
        command = [need("qemu-system-aarch64"), "-machine", "virt", "-cpu", "neoverse-n1"]
    else:
        command = [need("qemu-system-x86_64"), "-cpu", "max"]
    nodes = guest.nodes + guest.nodes_without_cpus
    # With a thread for each CPU, QEMU 7 can run stale code after a hook has been attached.
    command += [
        "-accel",
        "tcg,thread=single",
        "-smp",
        f"{guest.cpus},sockets={guest.nodes}",
        "-m",
        f"{nodes * guest.node_mib}M",
    ]
    command += ["-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"]
    each = guest.cpus // guest.nodes
    for node in range(nodes):
        command += ["-object", f"memory-backend-memfd,id=ram{node},size={guest.node_mib}M,share=on"]
        cpus = f",cpus={node * each}-{(node + 1) * each - 1}" if node < guest.nodes else ""
        command += ["-numa", f"node,memdev=ram{node}{cpus}"]
    command += ["-chardev", f"socket,id=fs,path={work}/fs"]
    command += ["-device", "vhost-user-fs-pci,chardev=fs,tag=host"]
    command += ["-device", "nvme,id=nvme,serial=test"]
    for number, name in enumerate(("disk", "swap"), 1):
        with open(work / name, "wb") as image:
            image.truncate(256 << 20)
        command += ["-drive", f"file={work / name},if=none,format=raw,cache=unsafe,id={name}"]
        command += ["-device", f"nvme-ns,drive={name},nsid={number}"]
    subprocess.run([need("mkfs.ext4"), "-q", work / "disk"], check=True)
    console = "ttyAMA0" if guest.arm64 else "ttyS0"
    options = f"console={console} loglevel=1 panic=-1 mitigations=off oomcast_test_vm"
    options += f" cgroup_v{guest.cgroup_version}"
    image = next(guest.kernel.rglob("vmlinuz*"))
    initramfs = make_initramfs(work, guest, guest_script(guest))
    return [*command, "-kernel", image, "-initrd", initramfs, "-append", options]


def boot(guest):
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        command = qemu_command(work, guest)
        server = [need("virtiofsd", "/usr/libexec", "/usr/lib/qemu"), f"--socket-path={work}/fs"]
        server += ["-o", "source=/", "-o", "sandbox=chroot", "-o", "cache=always"]
        with subprocess.Popen(server, stderr=subprocess.DEVNULL) as files:
            try:
                eventually((work / "fs").exists, "virtiofsd")
                result = subprocess.run(
                    ["timeout", str(LONGEST_SECONDS), *command],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                )
            finally:
                files.terminate()
    output = result.stdout.decode(errors="replace").replace("\r", "")
    print(f"--- {guest.kernel.name}, cgroup v{guest.cgroup_version}\n{output}", flush=True)
    return "guest exit status 0\n" in output

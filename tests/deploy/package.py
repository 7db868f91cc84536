"""Makes the .deb of the existing build, and a throwaway copy of this machine to install it on."""

import contextlib
import os
import subprocess
from pathlib import Path

from deploy.control_plane import output_of
from harness import BUILD, ROOT

# Runs in a mount namespace of its own, which takes the mounts with it when it ends.
LAYER = """
mount -t tmpfs scratch "$1"
cd "$1"
mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work root root
for folder in proc sys dev; do mount --rbind /$folder root/$folder; done
cp "$2" root/oomcast.deb
mkdir -p "root$3"
mount -t tmpfs -o ro hidden "root$3"
echo ready
read -r _
"""


def make_deb(folder):
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder, timeout=900)
    return next(folder.glob("*.deb"))


@contextlib.contextmanager
def copy_of_this_machine(folder, deb):
    """Yields a command prefix that runs in it. It has /oomcast.deb, no checkout and no running
    systemd, and shares this machine's processes, cgroups and network."""
    command = ["unshare", "--mount", "sh", "-ec", LAYER, "sh", folder, deb, ROOT.resolve()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n", "cannot mount an overlay over /"
        path = os.pathsep.join(["/usr/sbin", "/usr/bin", "/sbin", "/bin"])
        inside = ["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt", "chroot", Path(folder, "root")]
        yield [*inside, "env", "-i", f"PATH={path}"]

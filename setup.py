"""Puts the static binary into the wheel. pyproject.toml describes the rest."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

WORK = Path("build-wheel")
BINARY = WORK / "oomcast"
# The packages whose code is in the static binary.
LINKED = """libbpf-dev libc6-dev libcli11-dev libcsv-dev libelf-dev libexpected-dev libfmt-dev
    libjs-dygraphs libprotozero-dev libspdlog-dev libstdc++6 libtomlplusplus-dev libzstd-dev
    nlohmann-json3-dev zlib1g-dev"""


def static_binary() -> Path:
    """OOMCAST_STATIC names one that is built already."""
    if built := os.environ.get("OOMCAST_STATIC"):
        return Path(built)
    if not shutil.which("cmake") or subprocess.run(["cmake", "-B", WORK / "cmake"]).returncode:
        raise SystemExit("oomcast: build tools are missing; run scripts/install-deps.sh build")
    jobs = f"--parallel={len(os.sched_getaffinity(0))}"
    subprocess.run(
        ["cmake", "--build", WORK / "cmake", "--target=oomcast-static", jobs], check=True
    )
    return WORK / "cmake" / "oomcast-static"


class BuildWithBinary(build_py):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        WORK.mkdir(exist_ok=True)
        shutil.copy(static_binary(), BINARY)
        licences = Path(self.build_lib, "oomcast", "licences")
        licences.mkdir(exist_ok=True)
        for notice in (Path("/usr/share/doc", name, "copyright") for name in LINKED.split()):
            if notice.exists():
                shutil.copy(notice, licences / notice.parent.name)


setup(
    version=re.findall(r"project\(oomcast VERSION (\S+)", Path("CMakeLists.txt").read_text())[0],
    cmdclass={"build_py": BuildWithBinary},
    data_files=[("bin", [str(BINARY)])],
    options={
        "build": {"build_base": str(WORK)},
        "bdist_wheel": {"plat_name": f"manylinux_2_17_{platform.machine()}"},
    },
)

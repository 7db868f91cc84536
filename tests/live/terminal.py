"""A program on a pseudo-terminal, seen through a terminal emulator."""

import contextlib
import fcntl
import os
import select
import struct
import subprocess
import termios
import time

from conftest import unavailable
from harness import TIMEOUT


class Terminal:
    def __init__(self, command, columns=80, rows=24, cwd=None, **variables):
        try:
            import pyte
        except ImportError:
            unavailable("python3-pyte is missing")
        self.screen = pyte.Screen(columns, rows)
        self.stream = pyte.ByteStream(self.screen)
        self.output = b""
        self.master, self.slave = os.openpty()
        self.screen.write_process_input = self.type
        self.resize(columns, rows)
        self.first_modes = self.modes()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command],
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            cwd=cwd,
            env={"PATH": os.environ["PATH"], "TERM": "xterm", "LANG": "C.UTF-8", **variables},
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.slave)
        os.close(self.master)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        self.process.kill()
        self.process.wait()

    def modes(self):
        return termios.tcgetattr(self.slave)

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def text(self):
        rows = (self.screen.buffer[y] for y in range(self.screen.lines))
        cells = range(self.screen.columns)
        return "\n".join("".join(row[x].data for x in cells).rstrip() for row in rows)

    def until(self, holds, what):
        """The screen, once `holds` is true of it and nothing more is on its way."""
        deadline = time.monotonic() + TIMEOUT
        while True:
            assert time.monotonic() < deadline, f"no {what} in:\n{self.text()}"
            if select.select([self.master], [], [], 0.01)[0]:
                data = os.read(self.master, 1 << 16)
                self.output += data
                self.stream.feed(data)
            elif holds(text := self.text()):
                return text

    def shows(self, *texts):
        return self.until(lambda screen: all(text in screen for text in texts), texts)

    def exit_status(self):
        self.until(lambda _: self.process.poll() is not None, "exit")
        self.until(lambda _: True, "last output")
        return self.process.returncode

"""The note beside a rescue checkpoint that tells the job's next start what to resume from."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import itertools
import json
import os
import sys
import zipfile

import fsspec

_trainings = itertools.count()


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    path: str
    step: int
    is_rescue: bool
    """Else the trainer has made it by its own schedule."""

    def is_whole(self) -> bool:
        """A rescue gets its name only once it is whole, but a trainer may write in place."""
        files, path = fsspec.core.url_to_fs(self.path)
        if self.is_rescue or not files.isfile(path):
            return bool(files.exists(path))
        with files.open(path, "rb") as file:
            return zipfile.is_zipfile(file)


class ResumeNote:
    """It holds only for the same command line, and for the same one of that command's trainings.
    So make one for each training, in the same order at each start."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._files, self._place = fsspec.core.url_to_fs(path)
        command = [os.path.basename(sys.argv[0]), *sys.argv[1:], next(_trainings)]
        self._training = hashlib.sha256(ascii(command).encode()).hexdigest()

    def read(self) -> list[Checkpoint]:
        """Newest first. Empty if the note is missing or is that of another training."""
        try:
            note = json.loads(self._files.cat_file(self._place))
            is_own = note["training"] == self._training
            return [Checkpoint(**entry) for entry in note["checkpoints"]] if is_own else []
        except (FileNotFoundError, NotADirectoryError):
            return []
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{self.path} is damaged; remove it to start afresh") from error

    def write(self, checkpoints: list[Checkpoint]) -> None:
        entries = [dataclasses.asdict(checkpoint) for checkpoint in checkpoints]
        text = json.dumps({"version": 1, "training": self._training, "checkpoints": entries})
        self._files.pipe_file(self._place + ".new", text.encode())
        self._files.mv(self._place + ".new", self._place)

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._files.rm_file(self._place)

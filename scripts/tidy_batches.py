"""Joins C++ files into few translation units for clang-tidy, which spends most of its time on the
standard headers. Usage: tidy_batches.py FOLDER FILE... Prints the units that it wrote to FOLDER.
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

MOST_FILES = 16
LOCAL_PART = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
# clang-format starts each declaration of a namespace in the first column.
DECLARED = re.compile(r"^(?:struct|class|using) (\w+)|^\w[^(={;\n]*?(\w+) ?[(={;]", re.MULTILINE)
STANDS_ALONE = re.compile(r'^(#define|int main|extern "C"|using namespace)', re.MULTILINE)
NOT_CODE = re.compile(r'//.*|"(?:[^"\\\n]|\\.)*"')
UNQUALIFIED = re.compile(r"(?<![\w.])(?<!->)(?<!::)\w+")


@dataclass
class Source:
    path: Path
    local: set[str]  # declared in its anonymous namespaces
    words: set[str]
    alone: bool

    @staticmethod
    def read(path: Path) -> "Source":
        text = path.read_text()
        local = {a or b for part in LOCAL_PART.findall(text) for a, b in DECLARED.findall(part)}
        alone = STANDS_ALONE.search(text) is not None
        return Source(path, local, set(UNQUALIFIED.findall(NOT_CODE.sub("", text))), alone)

    def may_join(self, other: "Source") -> bool:
        apart = self.alone or other.alone or self.path.parts[0] != other.path.parts[0]
        return not (apart or self.local & other.words or other.local & self.words)


def main(folder: Path, paths: list[Path]) -> None:
    batches: list[list[Source]] = []
    for source in map(Source.read, paths):
        fitting = (b for b in batches if len(b) < MOST_FILES and all(map(source.may_join, b)))
        if batch := next(fitting, None):
            batch.append(source)
        else:
            batches.append([source])
    folder.mkdir(exist_ok=True)
    for number, batch in enumerate(sorted(batches, key=len, reverse=True)):
        unit = folder / f"{number}.cpp"
        unit.write_text("".join(f'#include "{s.path.resolve()}"  // NOLINT\n' for s in batch))
        print(unit)


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])

"""The man page and the completions, in the programs that read them, against `--help`; and the
links into and within the manual."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from terminal import Terminal

from conftest import unavailable
from harness import BUILD, OOMCAST, ROOT, oomcast

pytestmark = pytest.mark.host_only

BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")
BASH = "PS1='> '; bind 'set show-all-if-ambiguous on'; bind 'set completion-query-items 0'\n"
ZSH = "PS1='> '; autoload compinit; compinit -u -D\n"
# Each shell's command and start-up file. Two load the script by hand, and two as installed.
SHELLS = {
    "bash": ("bash --rcfile .zshrc", BASH + "source <(oomcast completion bash)"),
    "bash-completion": ("bash --rcfile .zshrc", BASH + f"source {BASH_COMPLETION}"),
    "zsh": ("zsh -d", ZSH + "source <(oomcast completion zsh)"),
    "zsh-installed": ("zsh -d", "fpath+=($XDG_DATA_DIRS/zsh/site-functions)\n" + ZSH),
}
# What is typed before Tab, and the line afterwards.
COMPLETIONS = {
    "oomcast repl": "oomcast replay",
    "oomcast --v": "oomcast --version",
    "oomcast agent --conf": "oomcast agent --config",
    "oomcast agent --interval 5s --log-level w": "oomcast agent --interval 5s --log-level warning",
    "oomcast agent --log-level=d": "oomcast agent --log-level=debug",
    "oomcast agent --state-dir some": "oomcast agent --state-dir some-folder/",
    "oomcast agent --record some-r": "oomcast agent --record some-run.oomcast",
    "oomcast agent --match some-r": "oomcast agent --match some-r",
    "oomcast replay --json two": r"oomcast replay --json two\ words",
    "oomcast replay two --k": "oomcast replay two --kills",
    "oomcast completion z": "oomcast completion zsh",
    "oomcast run --summ": "oomcast run --summary",
    "oomcast run --record x -- whoam": "oomcast run --record x -- whoami",
    "oomcast run -- cat some-r": "oomcast run -- cat some-run.oomcast",
    "oomcast run -- true --rec": "oomcast run -- true --rec",
}


def need(program):
    if not shutil.which(program):
        unavailable(f"{program} is missing")
    return program


@pytest.fixture(scope="module")
def flags():
    """Each subcommand's flags, as the parser has them."""
    listing = oomcast("--help").stdout.split("Subcommands:")[1].split("\n\n")[0]
    found = {
        name: set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", oomcast(name, "--help").stdout, re.M))
        for name in re.findall(r"^  (\w+)", listing, re.M)
    }
    assert "--config" in found["agent"] and "--once" in found["top"]
    return found


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    command = ["cmake", "--install", BUILD, "--prefix", prefix, "--component", "manual"]
    subprocess.run(command, check=True, capture_output=True)
    return prefix / "share"


@pytest.fixture
def home(tmp_path, share):
    """The variables of a shell that runs in `tmp_path`."""
    (tmp_path / "some-folder").mkdir()
    for name in ("some-run.oomcast", "two words"):
        (tmp_path / name).touch()
    path = f"{OOMCAST.parent}:/usr/bin:/bin"
    return {"HOME": str(tmp_path), "PATH": path, "XDG_DATA_DIRS": str(share)}


@pytest.mark.parametrize("name", SHELLS)
def test_tab_in_bash_and_zsh(name, flags, home, tmp_path):
    command, start = SHELLS[name]
    need(command.split()[0])
    if name == "bash-completion" and not BASH_COMPLETION.exists():
        unavailable("bash-completion is missing")
    (tmp_path / ".zshrc").write_text(start)
    with Terminal(command.split(), 200, 60, tmp_path, **home) as terminal:

        def after_tab(typed):
            terminal.type("\x05\x15\x0c")  # an empty line on an empty screen
            terminal.until(lambda text: text.strip() == ">", "prompt")
            terminal.type(typed + "\t%")
            return terminal.shows("%")

        terminal.shows(">")
        for typed, expected in COMPLETIONS.items():
            assert after_tab(typed).strip().rstrip("% =") == "> " + expected
        if name != "bash":  # without bash-completion, a command's own completion is out of reach
            assert "-- oomcast replay" in after_tab("oomcast run -- oomcast repl")
        assert set(flags) <= set(after_tab("oomcast ").split())
        for subcommand, expected in flags.items():
            offered = re.findall(r"--\w[\w-]*", after_tab(f"oomcast {subcommand} --"))
            assert expected <= set(offered)


def test_fish(flags, home, tmp_path):
    def offers(typed):
        command = [need("fish"), "-c", "complete -C $argv[1]", typed]
        result = subprocess.run(command, cwd=tmp_path, env=home, capture_output=True, text=True)
        assert result.stderr == ""
        return {line.split("\t")[0] for line in result.stdout.splitlines()}

    for typed, expected in COMPLETIONS.items():
        word = expected[typed.rindex(" ") + 1 :].replace("\\", "")
        assert offers(typed) == (set() if typed == expected else {word})
    assert offers("oomcast ") == offers("oomcast run -- oomcast ") == set(flags)
    for subcommand, expected in flags.items():
        assert offers(f"oomcast {subcommand} --") == expected


def test_the_man_page_is_clean_and_has_every_flag(flags, share):
    page = share / "man" / "man1" / "oomcast.1"
    lint = subprocess.run([need("mandoc"), "-Tlint", page], capture_output=True, text=True)
    assert (lint.returncode, lint.stdout) == (0, "")
    shown = subprocess.check_output(["mandoc", "-Tutf8", "-Owidth=200", page], text=True)
    text = re.sub(".\b", "", shown)
    sections = dict(re.findall(r"^   oomcast (\w+)\n((?: {7}.*\n|\n)*)", text, re.M))
    assert list(sections) == list(flags)
    for name, section in sections.items():
        assert set(re.findall(r"^ {7}(--[\w-]+)", section, re.M)) == flags[name] - {"--help"}
        for example in oomcast(name, "--help").stdout.split("Examples:\n")[1].splitlines():
            assert example in text
    assert {"EXIT STATUS", "ENVIRONMENT", "FILES", "EXAMPLES"} <= set(text.splitlines())
    assert "The default is 127.0.0.1:9787." in sections["agent"]


def test_the_man_page_can_be_reproduced():
    variables = os.environ | {"SOURCE_DATE_EPOCH": "1700000000"}
    page = subprocess.check_output([OOMCAST, "man"], env=variables, text=True)
    assert page.startswith(".TH OOMCAST 1 2023-11-14 ")


def test_an_unknown_shell_and_a_full_disk_are_named():
    refused = oomcast("completion", "tcsh")
    assert refused.returncode == 2 and "'tcsh'" in refused.stderr and "fish" in refused.stderr
    for command in (["man"], ["completion", "bash"]):
        with open("/dev/full", "w") as full:
            result = subprocess.run([OOMCAST, *command], stdout=full, stderr=subprocess.PIPE)
        assert result.returncode == 1 and b"No space left" in result.stderr


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def leads_somewhere(source, link):
    """Whether the file exists, and has a heading with the link's anchor as GitHub makes it."""
    name, _, anchor = link.partition("#")
    target = source.parent / name if name else source
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose(target), re.M)
    return anchor in (re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings)


def test_every_relative_link_in_the_manual_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"]\(([^):]+)\)", prose(page))]
    assert len(links) > 100
    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []


def test_every_page_that_the_sources_mention_exists():
    folders = "agent bpf cmake dashboards examples exporters helm packaging python scripts tests"
    files = [file for folder in folders.split() for file in (ROOT / folder).rglob("*")]
    mentions = [
        (str(file.relative_to(ROOT)), link.decode())
        for file in files
        if file.is_file() and file.suffix != ".pyc"
        for link in re.findall(rb"\bdocs/[\w-]+\.md(?:#[\w-]+)?", file.read_bytes())
    ]
    assert len(mentions) > 30
    assert [each for each in mentions if not leads_somewhere(ROOT / "README.md", each[1])] == []

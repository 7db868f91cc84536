"""Draws a View in headless Chromium, with Grafana's own npm packages. See panels.jsx."""

import contextlib
import functools
import http.server
import os
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

from grafana import key_of

from conftest import unavailable
from harness import TOOLS
from live.report.browser import Browser

MODULES = TOOLS / "grafana" / "node_modules"
NOT_ON_NPM = {"state-timeline"}
FONTS = Path("/usr/share/fonts/opentype/inter")  # Grafana's font, which its packages lack
PAGE = """<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">
<link rel="stylesheet" href="panels.css">
<body style="margin: 0"><div id="page"></div><script src="panels.js"></script>"""


class Files(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Screen:
    def __init__(self, browser):
        self.browser = browser

    def draw(self, view, width=1600):
        """What each panel shows, by title. An error in the page fails the test."""
        panels = [
            (
                panel,
                [{"target": t, "result": view.results[key_of(panel, t)]} for t in panel["targets"]],
            )
            for panel in view.panels.values()
        ]
        pickers = [
            (variable["label"], view.picked[variable["name"]])
            for variable in view.board["templating"]["list"]
            if view.picked.get(variable["name"]) and not variable.get("hide")
        ]
        self.browser.resize(width, max(map(bottom_of, view.panels.values())))
        error = self.browser.driver.execute_async_script(
            "draw(arguments[0]).then(() => arguments[1](), (error) => arguments[1](error.stack))",
            {"panels": panels, "pickers": pickers, "start": view.start, "end": view.end},
        )
        errors = [*filter(None, [error]), *self.browser.complaints()]
        assert not errors, errors
        return {k: SimpleNamespace(**v) for k, v in self.browser.run("return seen()").items()}

    def blank(self, view):
        """The titles of the panels that draw no figure, row or line."""

        def is_blank(panel, seen):
            if panel["type"] in NOT_ON_NPM:
                return not any(view.results[key_of(panel, t)] for t in panel["targets"])
            if panel["type"] == "stat":
                no_value = panel["fieldConfig"]["defaults"].get("noValue")
                return seen.text in ("", "No data", "NaN", no_value)
            return not (seen.rows if panel["type"] == "table" else seen.pixels)

        return {k for k, seen in self.draw(view).items() if is_blank(view.panels[k], seen)}


def bottom_of(panel):
    """In pixels from the top of the page."""
    return 48 + 38 * (panel["gridPos"]["y"] + panel["gridPos"]["h"])


@contextlib.contextmanager
def screen(folder):
    esbuild = MODULES / ".bin" / "esbuild"
    for needed in (esbuild, FONTS):
        if not needed.exists():
            unavailable(f"{needed} is missing; scripts/install-deps.sh test installs it")
    options = ["--bundle", "--log-level=error", '--define:process.env.NODE_ENV="production"']
    options += ["--define:global=window", f"--outdir={folder}"]
    options += ["--external:monaco-editor"]  # the query editor, which no panel loads
    command = [esbuild, Path(__file__).with_name("panels.jsx"), *options]
    subprocess.run(command, env=os.environ | {"NODE_PATH": str(MODULES)}, check=True)
    (folder / "index.html").write_text(PAGE)
    (folder / "public/fonts/inter").mkdir(parents=True)
    (folder / "public/img").symlink_to(MODULES / "@grafana/ui/dist/public/img")
    for font in ("Inter-Regular", "Inter-Medium"):
        (folder / f"public/fonts/inter/{font}.woff2").symlink_to(FONTS / f"{font}.otf")
    files = functools.partial(Files, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as server, Browser() as browser:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            browser.driver.get(f"http://127.0.0.1:{server.server_port}/")
            yield Screen(browser)
        finally:
            server.shutdown()

"""lxml's iterparse keeps every element that it has given (after geopython/stetl#57).

Fix: clear the elements that have been used.
"""

import sys
import time

from lxml import etree

EXPECTED = {
    "limit": 300,
    "cause": "main_growth",
    "library": "xml",
    "remedy": r"clear\(\) on each element",
}


class Dump:
    def __init__(self):
        article = (
            "<article>" + "<p lang='en'>Some words of a <b>paragraph</b></p>" * 20 + "</article>"
        )
        self.pieces = iter(["<dump>", *[article * 10] * 3000, "</dump>"])

    def read(self, _):
        time.sleep(0.02)
        return next(self.pieces, "").encode()


words = 0
for _, article in etree.iterparse(Dump(), tag="article"):
    words += len(" ".join(article.itertext()).split())
    if "fixed" in sys.argv:
        article.clear()
print("result:", words)

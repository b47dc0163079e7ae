"""Reads the manual."""

import re
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PAGES = {
    path.stem: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.M | re.S)


class Block(NamedTuple):
    page: str
    line: int
    kind: str
    text: str
    shown: str | None  # the output, if the page gives it in the next block

    def __str__(self) -> str:
        return f"{self.page}.md:{self.line}"

    def commands(self) -> list[tuple[str, str | None]]:
        """Each command as it is typed, and the output that is shown for it."""
        if self.kind == "console":
            turns = re.split(r"^\$ ", self.text, flags=re.M)[1:]
            return [tuple(turn.split("\n", 1)) for turn in turns]
        *first, last = re.findall(r"^[^#\n](?:.*\\\n)*.*", self.text, re.M)
        return [(line, None) for line in first] + [(last, self.shown)]


def read(page: str, text: str) -> list[Block]:
    assert "```" not in FENCE.sub("", text), f"{page}.md has a fence that is not understood"
    blocks, end = [], 0
    for found in FENCE.finditer(text):
        kind, body = found[2], re.sub(f"(?m)^{found[1]}", "", found[3])
        between, end = text[end : found.start()].strip(), found.end()
        is_output = kind in ("text", "json") and re.fullmatch(r"|.*prints:", between)
        if is_output and blocks and blocks[-1].kind == "sh":
            blocks[-1] = blocks[-1]._replace(shown=body)
            continue
        if kind == "sh" and re.fullmatch(r"(#.*\n)*(export )?\w+ = (?s:.*)|(\w+=\S*\n)+", body):
            kind = "env"
        blocks.append(Block(page, text.count("\n", 0, found.start()) + 1, kind, body, None))
    return blocks


BLOCKS = [block for page, text in PAGES.items() for block in read(page, text)]


def blocks(*kinds: str) -> list[Block]:
    return [block for block in BLOCKS if block.kind in kinds]

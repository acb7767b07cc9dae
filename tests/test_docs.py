"""Run the examples in the README and the manual, and follow their links.

A page's `python` and `sh` blocks run in order, in one namespace and one empty folder. Use
`console` or `text` for what cannot run here.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

import ppfdt

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
LOOK_ALIKES = {"py", "python3", "pycon", "bash", "shell", "zsh"}

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def run_shell(script):
    command = f'ppfdt() {{ {shlex.quote(sys.executable)} -m ppfdt "$@"; }}\n{script}'
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(Path(ppfdt.__file__).parent.parent),
    }
    shell = ["bash", "-e", "-o", "pipefail", "-c", command]
    subprocess.run(shell, env=environment, stdin=subprocess.DEVNULL, check=True, timeout=300)


def run_examples(page):
    namespace = {"__name__": "__main__"}
    for block in tokens(page):
        language = block.info.strip() if block.type == "fence" else None
        assert language not in LOOK_ALIKES, f"line {block.map[0] + 1}: use python, sh or console"
        if language == "python":
            source = "\n" * (block.map[0] + 1) + block.content  # keeps the page's line numbers
            exec(compile(source, page, "exec"), namespace)
        elif language == "sh":
            run_shell(block.content)


def anchors(page):
    """The headings' anchors, as GitHub spells them."""
    found = tokens(page)
    titles = [found[at + 1] for at, token in enumerate(found) if token.type == "heading_open"]
    texts = ("".join(part.content for part in title.children) for title in titles)
    return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in texts}


def broken_links(page):
    parts = [part for token in tokens(page) for part in token.children or ()]
    for link in filter(None, (part.attrGet("href") or part.attrGet("src") for part in parts)):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (url.fragment and unquote(url.fragment) not in anchors(target)):
            yield link


@every_page
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    run_examples(page)


@every_page
def test_links_and_images_resolve(page):
    assert list(broken_links(page)) == []


def test_a_broken_page_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `b`, c\n[1](#a-b-c) [2](#d) ![3](no.png) [4](page.md)\n```python\n1/0\n```"
    )
    assert list(broken_links(page)) == ["#d", "no.png"]
    with pytest.raises(ZeroDivisionError):
        run_examples(page)
    page.write_text("```sh\nfalse | cat\ntrue\n```")
    with pytest.raises(subprocess.CalledProcessError):
        run_examples(page)

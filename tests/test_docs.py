"""Run the examples in the README and the manual, and follow their links.

A page's `python` and `sh` blocks run in order, in one namespace and one empty folder. Use
`console` or `text` for what cannot run here.
"""

import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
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


@pytest.fixture(scope="module")
def _warm_command():
    """Put a `ppfdt` that starts quickly, and this Python, first on the path."""
    helper = str(ROOT / "tests/warm_start.py")
    with (
        TemporaryDirectory() as folder,  # pytest's may be too long for a socket's address
        socket.create_server(f"{folder}/socket", family=socket.AF_UNIX) as listener,
        pytest.MonkeyPatch.context() as patch,
    ):
        call = shlex.join([sys.executable, "-S", helper, "call", f"{folder}/socket"])
        Path(folder, "ppfdt").write_text(f'#!/bin/sh\nexec {call} "$@"\n')
        Path(folder, "ppfdt").chmod(0o700)
        patch.setenv("PATH", f"{folder}:{Path(sys.executable).parent}", prepend=":")
        patch.setenv("PYTHONPATH", str(Path(ppfdt.__file__).parent.parent))
        # Python's streams remember whether they can seek, so the server's must be pipes.
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        serve = [sys.executable, helper, "serve", str(listener.fileno())]
        with subprocess.Popen(serve, pass_fds=[listener.fileno()], **streams) as server:
            listener.close()  # so that callers fail, and do not wait, if the server dies
            yield
            server.kill()


def run_shell(script):
    shell = ["bash", "-e", "-o", "pipefail", "-c", script]
    subprocess.run(shell, stdin=subprocess.DEVNULL, check=True, timeout=300)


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
@pytest.mark.usefixtures("_warm_command")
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


@pytest.mark.usefixtures("_warm_command")
def test_the_warm_command_has_real_pipes_statuses_and_signals(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_shell("""
        ends_with() { wait $! && status=0 || status=$?; test $status = $1; }
        ppfdt --version | grep '^ppfdt '
        ppfdt show missing.ppfdt 2> error & ends_with 1
        grep missing.ppfdt error
        ppfdt noise <(echo x,y; seq -f %g,a 99) --label y --snr 1 -o - > noise.json
        mkfifo pipe
        ppfdt perturb pipe --label y --noise-file noise.json -o out.csv &
        exec 3> pipe  # returns once the command has opened the other end
        kill -TERM $!
        ends_with 143
    """)

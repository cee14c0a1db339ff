"""The README and the pages under docs/: their code runs, their commands parse, and their links resolve.

Each page's `sh` and `python` blocks run in order, in an empty folder with examples/ copied in, and must
exit 0. A block whose first line is `# file: NAME` is saved instead. Two things are not run:

- lines that start with `make`, `pip install` or `git clone`, which need a checkout or the network
  (tests/install covers installing);
- `console` blocks, which are slow or fail on purpose. Their gateclock commands are only parsed.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import typer
from markdown_it import MarkdownIt

from gateclock.cli.dispatch import app

ROOT = Path(__file__).parents[2]
NOT_RUN = re.compile(r"^(make|pip install|git clone)\b.*", re.MULTILINE)
RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
each_page = pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    return [token for token in tokens(page) if token.type == "fence"]


def run_blocks(page, folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for block in blocks(page):
        if saved := re.match(r"# file: (\S+)", block.content):
            (folder / saved[1]).write_text(block.content, encoding="utf-8")
        elif block.info in RUNNERS:
            code = NOT_RUN.sub("", block.content) if block.info == "sh" else block.content
            done = subprocess.run(
                [*RUNNERS[block.info], code], cwd=folder, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{page.name}:{block.map[0] + 1}\n{done.stdout}{done.stderr}"


def anchors(page):
    """As GitHub makes them of the headings."""
    parts = tokens(page)
    titles = [parts[index + 1].content for index, part in enumerate(parts) if part.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    for child in (child for token in tokens(page) for child in token.children or ()):
        link = child.attrs.get("href") or child.attrs.get("src")
        if link and not (address := urlsplit(link)).scheme:
            target = page.parent / unquote(address.path) if address.path else page
            if not target.exists() or (address.fragment and unquote(address.fragment) not in anchors(target)):
                yield link


def commands(command, *names):
    yield names
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, *names, name)


def parse(line):
    """Read a command line as `gateclock` would, without running it."""
    command, words = typer.main.get_command(app), shlex.split(line, comments=True)[1:]
    while words and words[0] in getattr(command, "commands", {}):
        command = command.commands[words.pop(0)]
    assert not hasattr(command, "commands") or words[0].startswith("--"), f"no such command: {line}"
    command.make_context("gateclock", [word for word in words if word != "--help"])


@each_page
def test_the_code_runs(page, tmp_path):
    run_blocks(page, tmp_path)


@each_page
def test_the_commands_that_are_not_run_parse(page):
    for block in blocks(page):
        if block.info == "console":
            for line in re.findall(r"^(?:\$ )?(gateclock [^|>\n]*)", block.content, re.MULTILINE):
                parse(line)


@each_page
def test_the_links_resolve(page):
    assert list(broken_links(page)) == []


@pytest.mark.parametrize("names", list(commands(typer.main.get_command(app))), ids=" ".join)
def test_help_has_an_example_of_its_own_command(cli, names):
    ended = cli(*names, "--help")
    example = " ".join(ended.out.partition("Example:")[2].split())
    assert ended.code == 0 and example.startswith(" ".join(["gateclock", *names]))
    parse(example)


def test_a_faulty_page_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `title`\n\n[a](#a-title) [b](#other) ![c](gone.png)\n\n```sh\nfalse\ntrue\n```\n")
    assert list(broken_links(page)) == ["#other", "gone.png"]
    with pytest.raises(AssertionError, match=r"page\.md:5"):
        run_blocks(page, tmp_path)
    with pytest.raises(typer.TyperException):
        parse("gateclock predict p1 --no-such-option")

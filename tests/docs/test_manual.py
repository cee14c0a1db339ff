"""The README and the pages under docs/: their code runs, prints what they show, and their links resolve.

Each page's blocks run in order, in an empty folder with examples/ copied in.

- An `sh` or `python` block must exit 0. A block whose first line is `# file: NAME` is saved instead.
- In a `console` block, each line that starts with `$ ` is run, and must print what is shown below it, as
  transcripts.py defines that. It may fail on purpose, and a following `$ echo $?` shows its exit code.

Three things are not run, and their gateclock commands are only parsed:

- a block marked `console slow`;
- a `console` block with no `$ `, which only lists commands;
- lines that start with `make`, `pip install` or `git clone`, which need a checkout or the network
  (tests/install covers installing).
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
from tests.docs.transcripts import exchanges, first_difference

ROOT = Path(__file__).parents[2]
NOT_RUN = re.compile(r"^(make|pip install|git clone)\b.*", re.MULTILINE)
RUNNERS = {
    "sh": ["bash", "-euo", "pipefail", "-c"],
    "console": ["bash", "-c"],
    "python": [sys.executable, "-c"],
}
each_page = pytest.mark.parametrize(
    "page",
    [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    return [token for token in tokens(page) if token.type == "fence"]


def run(language, code, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(
        [*RUNNERS[language], code], cwd=folder, env=environment, capture_output=True, text=True
    )


def run_transcript(block, folder, place):
    status = 0
    for command, shown in exchanges(block):
        if not NOT_RUN.match(command):
            done = run("console", f"(exit {status}); {command}", folder)
            status = done.returncode
            # Progress goes to stderr, so that is compared only when it is all there is, as for bad input.
            differs = first_difference(shown, done.stdout or done.stderr)
            assert differs is None, (
                f"{place}: $ {command}\nshown: {differs}\nprinted:\n{done.stdout}{done.stderr}"
            )


def run_blocks(page, folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    for block in blocks(page):
        place = f"{page.name}:{block.map[0] + 1}"
        if saved := re.match(r"# file: (\S+)", block.content):
            (folder / saved[1]).write_text(block.content, encoding="utf-8")
        elif block.info == "console":
            run_transcript(block.content, folder, place)
        elif block.info in RUNNERS:
            done = run(
                block.info, NOT_RUN.sub("", block.content) if block.info == "sh" else block.content, folder
            )
            assert done.returncode == 0, f"{place}\n{done.stdout}{done.stderr}"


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


@pytest.mark.slow
@each_page
def test_the_code_runs(page, tmp_path):
    run_blocks(page, tmp_path)


@each_page
def test_the_commands_that_are_not_run_parse(page):
    for block in blocks(page):
        if block.info.startswith("console"):
            assert block.info in {"console", "console slow"}
            text = block.content.replace("\\\n", " ")
            listed = [command for command, _ in exchanges(text)] or text.splitlines()
            for line in re.findall(r"^gateclock [^|>\n]*", "\n".join(listed), re.MULTILINE):
                parse(line)


@pytest.mark.slow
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


def test_a_page_that_shows_other_output_is_caught(tmp_path_factory):
    def run_page(info, shown):
        page = tmp_path_factory.mktemp("page") / "page.md"
        page.write_text(f"```{info}\n$ echo T90 = \\\n  64,919; false\n{shown}\n```\n")
        run_blocks(page, page.parent)

    run_page("console", "T90 = 64,919\n$ echo $?\n1")
    run_page("console slow", "T90 = 64,920")
    with pytest.raises(AssertionError, match="shown: T90 = 64,920"):
        run_page("console", "T90 = 64,920")
    with pytest.raises(AssertionError, match="shown: 0"):
        run_page("console", "T90 = 64,919\n$ echo $?\n0")


@pytest.mark.parametrize(
    ("shown", "agrees"),
    [
        ("off by 9.96e-18 at step 12\n\nW =   0.2233\ncase-bce3a456beea.json\nFAIL", True),
        ("off by 2.1e-17 at step 12\n...\ncase-0123456789ab.json\n...\nFAIL", True),
        ("...\nW = ...\n...", True),
        ("off by 9.96e-16 at step 12\n...", False),
        ("off by -9.96e-18 at step 12\n...", False),
        ("off by 9.96e-18 at step 13\n...", False),
        ("...\nW = 0.2234\n...", False),
        ("...\nPASS", False),
        ("...\nFAIL\nW = 0.2233\n...", False),
        ("W = 0.2233\n...", False),
        ("...\nW = 0.2233", False),
    ],
)
def test_only_noise_hashes_and_elisions_are_compared_loosely(shown, agrees):
    printed = "off by 9.96e-18 at step 12\nW = 0.2233\ncase-bce3a456beea.json\nFAIL\n"
    assert (first_difference(shown, printed) is None) == agrees

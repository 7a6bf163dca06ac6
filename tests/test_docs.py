"""The manual's examples run, its links lead somewhere, and its commands exist."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import typer

from neurocensus.cli import app

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page, *languages):
    return [code for language, code in FENCE.findall(PAGES[page]) if language in languages]


def anchors(text):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(page):
    """The arguments of each call of `neurocensus`, in shell blocks and in running text."""
    shell = "".join(blocks(page, "sh", "bash", "console")).replace("\\\n", " ")
    prose = FENCE.sub("", PAGES[page])
    calls = re.findall(r"(?:^|^\$ |&& |/bin/)neurocensus ([^\n&|;>]*)", shell, re.MULTILINE)
    calls += re.findall(r"`neurocensus ([^`]*)`", prose)
    return [shlex.split(call, comments=True) for call in calls]


def unknown_words(words):
    """The subcommand or options among `words` that the command line does not have."""
    command = typer.main.get_command(app)
    while words and hasattr(command, "commands") and words[0][0].islower():
        if words[0] not in command.commands:
            return words[:1]
        command, words = command.commands[words[0]], words[1:]
    known = {"--help"}.union(*(option.opts + option.secondary_opts for option in command.params))
    return [name for name in re.findall(r"--[a-z][\w-]*", " ".join(words)) if name not in known]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples_run(page, tmp_path):
    argv = [sys.executable, "-c", "\n".join(blocks(page, "python"))]
    env = os.environ | {"MPLBACKEND": "agg"}
    done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", FENCE.sub("", PAGES[page])):
        parts = urlsplit(link)
        if parts.scheme:
            continue
        target = (ROOT / page).parent / unquote(parts.path) if parts.path else ROOT / page
        assert target.exists(), link
        if parts.fragment and target.suffix == ".md":
            assert parts.fragment in anchors(target.read_text(encoding="utf-8")), link


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_commands_and_options_exist(page):
    assert [word for words in commands(page) for word in unknown_words(words)] == []


def test_a_mistyped_command_is_noticed():
    assert unknown_words(["tracing", "analyse", "brains.csv"]) == ["analyse"]
    assert unknown_words(["cluster", "counts.h5ad", "--out", "a", "--round=2"]) == ["--round"]

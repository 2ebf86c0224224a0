"""What the manual points at, and shows, must exist."""

import re
import shlex
from pathlib import Path

import click
import msgspec
import pytest

from edgewear.cli import main
from edgewear.estimator.quality import REASONS
from edgewear_runtime.cli import main as service
from edgewear_runtime.config import Config

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def blocks(page, *languages):
    return [text for language, text in BLOCK.findall(page.read_text("utf-8")) if language in languages]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    readme = prose(ROOT / "README.md")
    assert [page.name for page in PAGES[1:] if f"{page.relative_to(ROOT).as_posix()})" not in readme] == []


@each_page
def test_commands_and_their_options_exist(page):
    script = "".join(blocks(page, "sh", "console")).replace("\\\n", " ")
    lines = re.findall(r"^(?:\w*\$ +)?(?:sudo )?(?:\S*/bin/)?(edgewear(?:-runtime)? .*)", script, re.M)
    lines += re.findall(r"`(edgewear(?:-runtime)?\s[^`]+)`", prose(page))
    for line in (part for whole in lines for part in whole.split(" && ")):
        program, *words = shlex.split(line, comments=True)
        command = main if program == "edgewear" else service
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        known = {"--help", *(name for each in command.params for name in each.opts + each.secondary_opts)}
        assert {word for word in words if re.match(r"--?[a-z]", word)} <= known, line


@each_page
def test_configs_are_valid(page):
    for text in blocks(page, "toml"):
        msgspec.toml.decode(text, type=Config)


def test_troubleshooting_covers_every_reason_and_refusal():
    text = prose(ROOT / "docs/troubleshooting.md")
    bad, degraded = text.split("**Degraded:**")
    for name, reason in REASONS.items():
        assert f"| `{name}` | {reason.words} | " in (bad if reason.quality == "bad" else degraded), name
    source = "".join(file.read_text("utf-8") for file in ROOT.glob("runtime/**/*.py"))
    kinds = set(re.findall(r'Refusal\(\s*"(\w+)"', source))
    assert kinds and {kind for kind in kinds if f"`{kind}`" not in text} == set()

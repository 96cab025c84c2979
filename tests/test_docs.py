"""The README and the manual tell the truth: their examples give what is shown, and their links lead somewhere.

Each page is one doctest, run in a folder that holds a copy of `examples/`. A block's language says how it is checked.

    pycon     `>>>` lines are run and compared with the output shown, in which `...` stands for any text
    console   likewise for `$ bsbandit` lines
    python    is run; it shows no output
    toml      is loaded as a problem; one that starts with the comment `# examples/NAME` must equal that file
    sh        `bsbandit` lines, which are too slow to run here, have their options parsed

A comment cannot be compared with anything, so none in Python may hold a number.
"""

import doctest
import io
import re
import shlex
import shutil
import sys
import tokenize
import tomllib
from pathlib import Path
from unittest.mock import patch

import pytest
import typer
from markdown_it import MarkdownIt

from bsbandit_env import Problem
from bsbandit_env.benchmarks.cli import app, main

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
WALK_THROUGHS = [ROOT / "docs" / "design-a-trial.md", ROOT / "docs" / "benchmark-an-agent.md"]
COMMAND_AND_OUTPUT = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def parse(text):
    return MarkdownIt().enable("table").parse(text)


def blocks(text, *languages):
    return [token for token in parse(text) if token.type == "fence" and token.info in languages]


def shell(command):
    words = shlex.split(command.replace("\\\n", " "), comments=True)
    assert words[0] == "bsbandit"
    with patch.object(sys, "argv", words), pytest.raises(SystemExit) as end:
        main()
    assert not end.value.code


def examples_in(block):
    if block.info == "python":
        return [doctest.Example(f"exec({block.content!r})", "...")]
    if block.info == "pycon":
        assert block.content.startswith(">>> ")
        return doctest.DocTestParser().get_examples(block.content)
    assert block.content.startswith("$ ")
    return [
        doctest.Example(f"shell({found[1]!r})", found[2], lineno=block.content.count("\n", 0, found.start()))
        for found in COMMAND_AND_OUTPUT.finditer(block.content)
    ]


def failures(text, name):
    """Doctest's report on a page's examples; empty if they all give what is shown."""
    examples = []
    for block in blocks(text, "python", "pycon", "console"):
        for example in examples_in(block):
            example.lineno += block.map[0] + 1
            examples.append(example)
    test = doctest.DocTest(examples, {"__name__": "__main__", "shell": shell}, name, name, 0, text)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = io.StringIO()
    runner.run(test, out=report.write)
    return report.getvalue()


def numbers_in_comments(text):
    sources = [block.content for block in blocks(text, "python")]
    sources += [example.source for block in blocks(text, "pycon") for example in examples_in(block)]
    tokens = tokenize.generate_tokens(io.StringIO("".join(sources)).readline)
    return [token.string for token in tokens if token.type == tokenize.COMMENT and re.search(r"\d", token.string)]


def unrun_commands(text):
    lines = "".join(block.content for block in blocks(text, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("bsbandit ")]


def links(text):
    inline = [child for token in parse(text) for child in token.children or []]
    targets = [token.attrGet("href") or token.attrGet("src") for token in inline]
    return [target for target in targets if target and not target.startswith("https:")]


def anchors(text):
    """Those that GitHub gives the headings."""
    tokens = parse(text)
    headings = [tokens[i + 1].content for i, token in enumerate(tokens) if token.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def broken_links(page):
    broken = []
    for link in links(page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text("utf-8"))):
            broken.append(link)
    return broken


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    with patch.dict("os.environ"):
        yield


@every_page
def test_the_examples_give_what_is_shown(page, workspace):
    text = page.read_text("utf-8")
    assert numbers_in_comments(text) == []
    if report := failures(text, page.name):
        pytest.fail(report, pytrace=False)


@every_page
def test_the_problem_files_load(page, monkeypatch):
    monkeypatch.chdir(ROOT / "examples")
    for block in blocks(page.read_text("utf-8"), "toml"):
        assert Problem.from_dict(tomllib.loads(block.content)).n_arms >= 2
        if named := re.match(r"# (examples/\S+)\n", block.content):
            assert block.content[named.end() :] in (ROOT / named[1]).read_text("utf-8")


@every_page
def test_the_commands_that_are_not_run_have_valid_options(page):
    commands = unrun_commands(page.read_text("utf-8"))
    assert not (commands and page in [README, *WALK_THROUGHS]), "a new user's commands belong in console blocks"
    for name, *arguments in commands:
        typer.main.get_command(app).commands[name].make_context(name, arguments)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_the_readme_lists_every_page_once():
    index = README.read_text("utf-8").partition("\n## Manual\n")[2]
    assert sorted(ROOT / link for link in links(index) if link.startswith("docs/")) == PAGES[1:]


@pytest.mark.parametrize(
    ("block", "right", "wrong"),
    [
        ("pycon\n>>> round(2 / 3, 2)\n0.67", "0.67", "0.66"),
        ("python\nassert 1 + 1 == 2", "== 2", "== 3"),
        ("console\n$ bsbandit scenarios\n...\nbernoulli 60 two coins ...", "60", "61"),
        ("console\n$ bsbandit \\\n    scenarios\n...", "scenarios", "scenario"),
    ],
)
def test_a_wrong_example_is_caught(block, right, wrong):
    page = f"```{block}\n```\n"
    assert failures(page, "page") == ""
    assert "Failed example" in failures(page.replace(right, wrong), "page")


def test_a_number_in_a_comment_is_caught():
    page = "```python\nx = 1  # one\n```\n\n```pycon\n>>> y = '#3'  # gives 2\n```\n"
    assert numbers_in_comments(page) == ["# gives 2"]


def test_a_broken_link_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `solve` call\n\n[a](#the-solve-call) [b](page.md#solve) ![c](none.png)")
    assert broken_links(page) == ["page.md#solve", "none.png"]

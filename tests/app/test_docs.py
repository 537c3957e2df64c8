"""The docs match the code: examples run, links resolve, and the reference is complete."""

import inspect
import re
from html import unescape
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import typer

from dynalens import backend
from dynalens.app.cli import main as cli
from dynalens.app.state.session_state import SESSION_STATE_KEY
from dynalens.backend.models.graft.variants import VARIANTS
from tests.support.app_test import create_app_test

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PYTHON_REFERENCE = (DOCS / "python.md").read_text("utf-8")
EXAMPLES = re.findall(r"```python\n(.*?)```", PYTHON_REFERENCE, re.DOTALL)
COMMANDS = typer.main.get_command(cli.app).commands
LESSON_STEPS = {
    link[1]: " ".join(paragraph.split())
    for paragraph in (DOCS / "lesson.md").read_text("utf-8").split("\n\n")
    for link in re.finditer(r"\]\(http://127\.0\.0\.1:8501/(.*?)\)", paragraph)
}


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def list_anchors(page):
    """As GitHub spells them."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_python_example_prints_its_commented_output(example, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(example, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"  # (.*)", example)


@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", ROOT / "assets" / "MODEL_CARD.md", *sorted(DOCS.glob("*.md"))],
    ids=lambda page: page.name,
)
def test_relative_links_and_anchors_resolve(page):
    for link in re.findall(r"\]\((?!https?:)(.*?)\)", read_prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in list_anchors(target), link


@pytest.mark.parametrize("name", backend.__all__)
def test_reference_lists_each_public_name_with_its_parameters(name):
    signature = re.search(rf"`{name}\((.*?)\)`", read_prose(DOCS / "python.md"))
    if name in ("DynalensError", "Trace"):  # users do not construct these
        assert f"`{name}`" in PYTHON_REFERENCE
        return
    assert signature
    documented = re.findall(r"(?:^|, )([a-z_]\w*)", signature[1])
    actual = inspect.signature(getattr(backend, name)).parameters
    shared_parameters = {"progress", "layer", "channel"} - set(documented)
    assert documented == [parameter for parameter in actual if parameter not in shared_parameters]


def test_reference_lists_every_variant():
    assert not [name for name in VARIANTS if f"`{name}`" not in PYTHON_REFERENCE]


@pytest.mark.parametrize("name", COMMANDS)
def test_reference_lists_each_command_option(name):
    page = read_prose(DOCS / "command-line.md")
    [text] = re.findall(rf"^\| `dynalens {name}\b.*", page, re.MULTILINE)
    if name == "serve":
        text += page.partition("## `serve`")[2].partition("\n## ")[0]
    elif name in ("train", "compare"):
        text += read_prose(DOCS / "training.md").partition("\n## ")[0]
    text += "".join(re.findall("`--force`|`--device`", page))  # stated once, for all
    documented_flags = set(re.findall(r"--[a-z-]+", text))
    for option in COMMANDS[name].params:
        assert option.param_type_name == "argument" or documented_flags & {
            *option.opts,
            *option.secondary_opts,
        }


@pytest.mark.parametrize("link", LESSON_STEPS)
def test_lesson_link_opens_and_shows_the_quoted_text(link, monkeypatch):
    monkeypatch.setenv("DYNALENS_SHARED", "1")
    monkeypatch.setenv("DYNALENS_DEVICE", "cpu")
    url = urlsplit(link)
    query = parse_qs(url.query)
    app = create_app_test(url.path, query)
    app.run()
    assert not [*app.exception, *app.error, *app.warning]
    assert not [note.value for note in app.info if "link" in note.value]
    assert query.items() <= app.session_state[SESSION_STATE_KEY].url.bound.items()

    bodies = " ".join(element.proto.body for kind in ("html", "markdown") for element in app.get(kind))
    page_text = " ".join(unescape(re.sub(r"<span hidden>.*?</span>|<[^>]*>", " ", bodies)).split())
    quotes = re.findall("“(.*?)”", LESSON_STEPS[link])
    assert quotes
    assert not [quote for quote in quotes if quote not in page_text]

"""The manual's examples run, its links lead somewhere, and no public name lacks a description."""

import inspect
import pkgutil
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import forestkit

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs" / "plugin-tutorial.md"  # its code goes into files: see test_tutorial.py
PACKAGES = [each.name for each in pkgutil.iter_modules(forestkit.__path__, "forestkit.")]
PUBLIC_MODULES = ["forestkit", *(name for name in PACKAGES if "._" not in name)]
plt.switch_backend("agg")


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def links(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    return [page.parent / target for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose)]


@each_page([page for page in PAGES if examples(page) and page != TUTORIAL])
def test_examples_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples(page)), {"__name__": "example"})
    plt.close("all")


@each_page(PAGES)
def test_links_lead_to_files(page):
    assert [target for target in links(page) if not target.exists()] == []


def test_the_readme_lists_every_page():
    assert set(PAGES) - {README, *links(README)} == set()


def public_things(module):
    """Each public name and what it stands for, with the methods and properties of a class."""
    yield module.__name__, module
    for name in module.__all__:
        thing = getattr(module, name)
        if callable(thing):
            yield name, thing
        if inspect.isclass(thing):
            for member, value in inspect.getmembers(thing):
                is_code = inspect.isroutine(value) or isinstance(value, property | cached_property)
                if is_code and not member.startswith("_"):
                    yield f"{name}.{member}", value


def description(thing):
    """A method may inherit one. A class may not, and a dataclass's signature is none."""
    if inspect.isclass(thing):
        return thing.__doc__ and not thing.__doc__.startswith(f"{thing.__name__}(")
    return inspect.getdoc(thing)


@pytest.mark.parametrize("name", PUBLIC_MODULES)
def test_public_names_have_docstrings(name):
    things = public_things(import_module(name))
    assert [name for name, thing in things if not description(thing)] == []

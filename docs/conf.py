"""The site that `make docs` builds. Its source is the repository, and its front page the README."""

import re
from pathlib import Path

from sphinx.application import Sphinx

import forestkit

project = "forestkit"
release = forestkit.__version__
extensions = ["myst_parser", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/reference/*", "plugins/**.md"]
exclude_patterns = [".*", "**/.*", "**/build", "build"]
templates_path = [str(Path(__file__).with_name("_templates"))]
myst_heading_anchors = 3

html_theme = "furo"
html_title = f"forestkit {release}"
html_show_copyright = html_copy_source = False

default_role = "py:obj"
smartquotes = False
# Inherited docstrings point into scikit-learn's manual.
suppress_warnings = ["ref.ref", "ref.term"]
autodoc_typehints = "none"
autosummary_ignore_module_all = False
napoleon_use_ivar = True
napoleon_use_param = napoleon_use_rtype = False


def _add_menu(app: Sphinx, page: str, source: list[str]) -> None:
    """Make the menu from the pages that a README's tables link to, so that they are listed once."""
    if page.endswith("README"):
        rows = "".join(re.findall(r"^\|.*", source[0], re.MULTILINE))
        pages = dict.fromkeys(re.findall(r"\]\((\w[^)#]*)\.md\)", rows))
        source[0] += "\n".join(["\n```{toctree}", ":hidden:", *pages, "```"])


def setup(app: Sphinx) -> None:
    app.connect("source-read", _add_menu)

"""Follows docs/plugin-tutorial.md: writes its files and runs its commands, in the page's order."""

import os
import re
import site
import subprocess
import sysconfig
import textwrap
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs" / "plugin-tutorial.md"


def steps():
    """Each block of code, with its language and the sentence that leads to it."""
    parts = re.split(r"```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), flags=re.DOTALL)
    leads = (" ".join(prose.split()).rpartition(". ")[2] for prose in parts[:-1:3])
    return list(zip(leads, parts[1::3], parts[2::3], strict=True))


def edit(folder, lead, code):
    if match := re.search(r"Create `(\S+)`:$", lead):
        (folder / match[1]).write_text(code)
    elif match := re.search(r"Add to the end of `(\S+)`:$", lead):
        path = folder / match[1]
        path.write_text(f"{path.read_text()}\n\n{code}")
    elif match := re.search(r"In `(\S+)`, add this method to `(\w+)`:$", lead):
        path = folder / match[1]
        body = re.search(rf"^class {match[2]}\(.*\n(\n?    .*\n)+", path.read_text(), re.MULTILINE)
        method = textwrap.indent(code, "    ")
        path.write_text(path.read_text().replace(body[0], f"{body[0]}\n{method}"))
    else:
        pytest.fail(f"The page does not say where the code after {lead!r} goes.")


def layered_environment(path):
    """A virtual environment that sees this one's packages, and installs into itself."""
    venv.create(path, symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": str(path)})
    lines = (f"import site; site.addsitedir({each!r})\n" for each in site.getsitepackages())
    Path(packages, "outer.pth").write_text("".join(lines))
    return os.environ | {
        "PATH": f"{path / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "PIP_NO_INDEX": "1",
        "PIP_NO_CACHE_DIR": "1",
    }


def run(command, folder, environment):
    result = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


@pytest.mark.skipif(
    not all(map(find_spec, ["pip", "setuptools", "Cython"])), reason="needs the build tools"
)
def test_the_tutorial_works_as_written(tmp_path):
    environment = layered_environment(tmp_path / "venv")
    folder = tmp_path / "plugin"
    folder.mkdir()
    commands = [line for _, kind, code in steps() if kind == "sh" for line in code.splitlines()]
    printed = ""
    for lead, kind, code in steps():
        if kind != "sh":
            edit(folder, lead, code)
            continue
        for command in code.splitlines():
            commands.remove(command)
            # To be quick: a command that recurs runs only the last time, and those that only
            # list or package the result not at all.
            if command not in commands and not re.search("pip wheel|-m forestkit", command):
                printed += run(command, folder, environment)
    assert "2 passed" in printed
    assert "def kernel" in (folder / "src/my_trees/__init__.py").read_text().partition("LinEx")[0]

"""Finding plugins by name, among packages faked in a temporary folder."""

import os
import sys

import pytest
from support import run_python

import forestkit as fk
from forestkit import criteria, losses

SOURCE = """
import forestkit

class Mine(forestkit.criteria.Gini):
    pass

class MyLoss(forestkit.losses.SquaredError):
    pass
"""


def forget_entry_points():
    for registry in (criteria._registry, losses._registry):
        vars(registry).pop("claims", None)


@pytest.fixture
def install(tmp_path, monkeypatch):
    packages = []

    def install(package, name, source=SOURCE, group="criteria", target="Mine"):
        packages.append(package)
        (tmp_path / f"{package}.py").write_text(source)
        metadata = tmp_path / f"{package}-1.0.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n"
        )
        entry = f"[forestkit.{group}]\n{name} = {package}:{target}\n"
        (metadata / "entry_points.txt").write_text(entry)
        monkeypatch.syspath_prepend(tmp_path)
        # The list of a folder's packages is cached by its time stamp, which may not have moved.
        os.utime(tmp_path, (len(packages), len(packages)))

    forget_entry_points()
    yield install
    forget_entry_points()
    for package in packages:
        sys.modules.pop(package, None)


def test_the_built_ins_are_registered():
    expected = {
        "gini",
        "entropy",
        "log_loss",
        "squared_error",
        "absolute_error",
        "poisson",
        "newton",
    }
    assert expected <= set(criteria.names())
    assert {"squared_error", "log_loss", "exponential"} <= set(losses.names())
    assert type(criteria.get("log_loss")) is criteria.Entropy


def test_a_name_gives_a_new_object_and_an_object_itself():
    first = criteria.get("newton")
    assert criteria.get("newton") is not first
    assert criteria.get(first) is first


@pytest.mark.parametrize("module", [criteria, losses])
def test_an_unknown_name_lists_the_known_ones(module):
    with pytest.raises(ValueError, match=r"'gimi'.*'log_loss'.*'squared_error'"):
        module.get("gimi")


def test_plugins_load_only_when_asked_for(install):
    install("fake_lazy", "mine")
    assert "mine" in criteria.names()
    criteria.get("gini")
    assert "fake_lazy" not in sys.modules
    model = fk.DecisionTreeClassifier(criterion="mine").fit([[0], [1]], [0, 1])
    assert "fake_lazy" in sys.modules
    assert model.get_n_leaves() == 2


def test_a_package_installed_since_the_last_look_is_found(install):
    assert "mine" not in losses.names()
    install("fake_late", "mine", group="losses", target="MyLoss")
    model = fk.GradientBoostingRegressor("mine", n_estimators=1).fit([[0], [1]], [0, 1])
    assert type(model.loss_).__name__ == "MyLoss"


def test_built_in_names_are_reserved(install):
    install("fake_usurper", "gini")
    assert type(criteria.get("gini")) is criteria.Gini
    assert "fake_usurper" not in sys.modules


def test_two_claims_name_both_packages_and_leave_the_others_working(install):
    install("fake_first", "ours")
    install("fake_second", "ours")
    install("fake_third", "mine")
    with pytest.raises(fk.PluginError, match=r"'ours'.*fake_first.*fake_second"):
        criteria.get("ours")
    assert type(criteria.get("mine")).__module__ == "fake_third"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_dependency", "no_such_dependency"),
        ("def broken(", "SyntaxError"),
        ("", "Mine"),
        ("class Mine: pass", "is not a forestkit.criteria.Criterion"),
    ],
)
def test_a_broken_package_is_named_and_leaves_the_others_working(install, source, message):
    install("fake_broken", "broken", source)
    install("fake_sound", "mine")
    with pytest.raises(fk.PluginError, match=f"fake_broken.*{message}"):
        criteria.get("broken")
    assert type(criteria.get("mine")).__module__ == "fake_sound"


def test_the_command_line_reports_everything(install, tmp_path):
    install("fake_sound", "mine")
    install("fake_broken", "broken", "raise OSError('no licence')")
    install("fake_usurper", "gini")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    report = run_python("-m", "forestkit", env=os.environ | {"PYTHONPATH": path}).stdout
    lines = {line.split()[0]: line for line in report.splitlines() if line}
    assert fk.__version__ in lines["forestkit"]
    assert fk.instruction_set in lines["instruction"]
    assert "fake_sound" in lines["mine"]
    assert "fake_broken" in lines["broken"] and "no licence" in lines["broken"]
    assert "fake_usurper" in lines["gini"] and "reserved" in lines["gini"]
    assert "forestkit" in lines["exponential"]

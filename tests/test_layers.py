"""The rules of docs/architecture.md for imports."""

import ast
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE_DIRECTORY = Path(__file__).parents[1] / "dgwseg"
LAYERS = [
    "cli",
    "labeling_app",
    "web",
    "api",
    "pipelines",
    "sweep",
    "tracking",
    "reporting",
    "auditing",
    "pretraining",
    "training",
    "inference",
    "classification",
    "models",
    "metrics",
    "synth",
    "wear",
    "topography",
    "metrology",
    "data",
    "annotations",
    "imaging",
    "storage",
    "config",
    "text",
    "exceptions",
]
LIBRARY_LAYERS = {
    "hydra": {"cli"},
    "omegaconf": {"cli"},
    "optuna": {"cli", "sweep", "reporting"},
    "mlflow": {"tracking"},
}
MODULE_PATHS = {
    ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts): path
    for path in PACKAGE_DIRECTORY.rglob("*.py")
}


def iter_imports(node, include_functions=True):
    """Yield the dotted names that `node` imports at run time."""
    for child in ast.iter_child_nodes(node):
        match child:
            case ast.Import():
                yield from (alias.name for alias in child.names)
            case ast.ImportFrom():
                yield child.module
                yield from (f"{child.module}.{alias.name}" for alias in child.names)
            case ast.If(test=ast.Name(id="TYPE_CHECKING")):
                continue
            case ast.FunctionDef() if not include_functions:
                continue
            case _:
                yield from iter_imports(child, include_functions)


def parse_module(name):
    return ast.parse(MODULE_PATHS[name].read_text(encoding="utf-8"))


def test_every_module_belongs_to_a_layer():
    assert {name.split(".")[1] for name in MODULE_PATHS} == {*LAYERS, "migrations", "__init__"}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    for name in (name for name in MODULE_PATHS if name.split(".")[1] == layer):
        for imported in iter_imports(parse_module(name)):
            library, *submodules = imported.split(".")
            assert layer in LIBRARY_LAYERS.get(library, {layer}), f"{name} imports {imported}"
            if library == "dgwseg" and submodules and submodules[0] in LAYERS:
                assert LAYERS.index(submodules[0]) >= LAYERS.index(layer), f"{name} imports {imported}"


def test_modules_have_no_import_cycle():
    """Only migrations/, which serves every layer, may close a cycle with an import inside a function."""
    graph = {
        name: MODULE_PATHS.keys() & iter_imports(parse_module(name), ".migrations." not in name)
        for name in MODULE_PATHS
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULE_PATHS)


def test_every_package_is_distributed():
    project = tomllib.loads((PACKAGE_DIRECTORY.parent / "pyproject.toml").read_text(encoding="utf-8"))
    packages = {name.removesuffix(".__init__") for name in MODULE_PATHS if name.endswith(".__init__")}
    assert set(project["tool"]["setuptools"]["packages"]) == {*packages, "dgwseg.conf"}

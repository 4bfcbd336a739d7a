"""Imports point one way: between the layers, between the planner's stages, and among the modules of a folder.

Every import statement counts, also one inside a function or under `TYPE_CHECKING`. No module runs source from a
string, where an import could hide.
"""

import ast
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "pyort"
# Each may import only those after it.
LAYERS = [
    *("cli", "conformance", "datasets", "backend", "ep", "capi", "api", "abi", "runtime", "providers", "plan"),
    *("optimize", "ops", "kernels", "graph", "memory", "base"),
]
PLAN_STAGES = ["program", "planner", "stock", "replay", "place", "lower", "select", "packing", "ir", "target"]
PLAN_STAGES += ["numpy_share"]


def is_within(name, package):
    return f"{name}.".startswith(f"{package}.")


def imported_names(source, package):
    """Yields the full name of whatever the source imports. Relative imports start from `package`."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package.rsplit(".", node.level - 1)[0] if node.level else None
            yield from (".".join(filter(None, (start, node.module, alias.name))) for alias in node.names)


@cache
def import_graph(root=PACKAGE):
    """Maps each module to the modules that it imports. What comes from outside the package keeps its full name."""
    names = {}
    for path in sorted(root.rglob("*.py")):
        parts = path.relative_to(root.parent).with_suffix("").parts
        names[".".join(parts).removesuffix(".__init__")] = list(imported_names(path.read_text(), ".".join(parts[:-1])))

    def module_of(name):
        parent = name.rpartition(".")[0]
        return parent if name not in names and parent in names else name

    return {module: sorted(set(map(module_of, imported)) - {module}) for module, imported in names.items()}


def imports_between(package, forbidden):
    """Lists the imports that lead from within a package into any of the forbidden ones."""
    return [
        f"{module} imports {name}"
        for module, imported in import_graph().items()
        if is_within(module, package)
        for name in imported
        if any(is_within(name, other) for other in forbidden)
    ]


def circle_in(graph):
    """Returns the modules of one circle, each of which imports the next, or an empty list."""
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


def test_every_folder_is_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS) - {"ep"}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_nothing_above_it_and_no_other_runtime(layer):
    above = [f"pyort.{other}" for other in LAYERS[: LAYERS.index(layer)]]
    assert imports_between(f"pyort.{layer}", ["onnxruntime", "onnx.reference", *above]) == []


def test_every_part_of_the_planner_is_a_stage():
    parts = {module.split(".")[2] for module in import_graph() if module.startswith("pyort.plan.")}
    assert parts <= set(PLAN_STAGES)


@pytest.mark.parametrize("stage", PLAN_STAGES)
def test_a_stage_of_the_planner_imports_nothing_above_it(stage):
    above = [f"pyort.plan.{other}" for other in PLAN_STAGES[: PLAN_STAGES.index(stage)]]
    assert imports_between(f"pyort.plan.{stage}", above) == []


@pytest.mark.parametrize("package", [*(f"pyort.{layer}" for layer in LAYERS), "pyort"])
def test_no_modules_import_each_other_in_a_circle(package):
    """The case of the whole package also finds a circle through its `__init__.py`, which is in no layer."""
    circle = circle_in({module: names for module, names in import_graph().items() if is_within(module, package)})
    assert not circle, " imports ".join(circle)


@pytest.mark.parametrize(
    "closing",
    [
        "import sample.first",
        "from sample import first",
        "from .first import name",
        "from . import first",
        "if TYPE_CHECKING:\n    from sample.first import name",
        "def function():\n    from sample.first import name",
    ],
)
def test_a_circle_is_found_however_it_is_spelled(tmp_path, closing):
    root = tmp_path / "sample"
    root.mkdir()
    for name, source in {"__init__": "", "first": "from sample.second import name", "second": closing}.items():
        (root / f"{name}.py").write_text(source)
    assert set(circle_in(import_graph(root))) == {"sample.first", "sample.second"}


def lines_that_run_source(source):
    """Lists the lines that use `exec`, `eval` or `compile`, by a call or under another name. Methods don't count."""
    runners = {"exec", "eval", "compile"}

    def is_use(node):
        match node:
            case ast.Name(id=name) | ast.Attribute(value=ast.Name(id="builtins"), attr=name):
                return name in runners
            case ast.ImportFrom(module="builtins", names=aliases):
                return any(alias.name in runners for alias in aliases)
        return False

    return [node.lineno for node in ast.walk(ast.parse(source)) if is_use(node)]


def test_no_module_runs_source_from_a_string():
    uses = [
        f"{path.relative_to(PACKAGE.parent)}:{line}"
        for path in sorted(PACKAGE.rglob("*.py"))
        for line in lines_that_run_source(path.read_text())
    ]
    assert uses == []


def test_running_source_is_found_however_it_is_spelled():
    for source in ("exec(text)", "map(eval, texts)", "builtins.compile(text)", "from builtins import exec as run"):
        assert lines_that_run_source(source) == [1], source
    assert lines_that_run_source("re.compile(text)\ndef compile(self): ...") == []

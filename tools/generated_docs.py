"""Generates the parts of the docs that lie between markers. `tools/doc_tables` runs this."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
from onnx import defs, parser

from pyort.abi._declarations import SLOTS
from pyort.abi.slots.refusals import UNIMPLEMENTED, is_vendors
from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.ops.binding import signature_of
from pyort.ops.registry import DOMAINS, Operator, all_operators
from pyort.plan.ir.printing import text_of_plan
from pyort.plan.select.registry import fast_path_of
from pyort.runtime.options import SessionOptions
from pyort.runtime.session import Session
from support.node_suite import KNOWN_FAILURES, is_random, load_cases

DOCS = Path(__file__).parents[1] / "docs"

_GROUPS = {
    "floats": ["float16", "bfloat16", "float", "double"],
    "integers": [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)],
    "signed integers": [f"int{bits}" for bits in (8, 16, 32, 64)],
    "complex": ["complex64", "complex128"],
    "float8": ["float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz"],
    "4-bit": ["int4", "uint4", "float4e2m1"],
    "2-bit": ["int2", "uint2"],
}
_ORDINARY = {*_GROUPS["floats"], *_GROUPS["integers"], *_GROUPS["complex"], "bool", "string"}
_CONTAINERS = {"seq": "sequences", "optional": "optionals", "map": "maps"}
_KINDS = {"Floating": "floats", "Integer": "integers", "Numeric": "floats, integers", "Text": "string"}


def _summary(allowed: list[str]) -> str:
    left = {name[7:-1] for name in allowed if name.startswith("tensor(")}
    words = []
    for group, members in {"all": _ORDINARY, **_GROUPS}.items():
        if left >= set(members):
            words.append(group)
            left -= set(members)
    containers = [word for prefix, word in _CONTAINERS.items() if any(name.startswith(prefix) for name in allowed)]
    return ", ".join(words + sorted(left) + containers)


def _fast_path(operator: Operator) -> str:
    return fast_path_of(operator.domain, operator.name) or ("on Python's objects" if operator.on_objects else "no")


def _types(operator: Operator) -> str:
    """Of the first input, or else of the output. Where onnx has no schema, the definition's annotation tells."""
    if not defs.has(operator.name, operator.domain):
        signature = signature_of(operator)
        return _KINDS.get(signature.base_type(signature.input_name(0)), "all")
    schema = defs.get_schema(operator.name, operator.domain)
    return _summary(list([*schema.inputs, *schema.outputs][0].types))


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def operator_tables() -> str:
    versions: dict[str, dict[str, list[Operator]]] = defaultdict(lambda: defaultdict(list))
    for operator in all_operators():
        versions[operator.domain][operator.name].append(operator)
    sections = []
    for domain, (newest, _) in DOMAINS.items():
        if domain != INTERNAL_DOMAIN:
            rows = [
                [name, ", ".join(str(x.since) for x in known), _types(known[-1]), _fast_path(known[-1])]
                for name, known in versions[domain].items()
            ]
            opsets = f"Opsets 1 to {newest}" if newest > 1 else "Opset 1"
            table = _table(["Operator", "Versions", "Types", "Fast path"], rows)
            sections.append(f"### {domain or 'ai.onnx'}\n\n{opsets}.\n\n{table}")
    return "\n".join(sections)


def node_suite_result() -> str:
    """The suite holds the list of failures to the truth: a listed case that passes is an error too."""
    names = [name for name in load_cases() if not is_random(name)]
    counts = {pattern: sum(bool(re.fullmatch(pattern, name)) for name in names) for pattern in KNOWN_FAILURES}
    passed = len(names) - sum(counts.values())
    rows = [[f"`{pattern}`", str(counts[pattern]), reason] for pattern, reason in KNOWN_FAILURES.items()]
    return (
        f"pyort passes {passed:,} of the {len(names):,} deterministic node tests of onnx {onnx.__version__} "
        f"({passed / len(names):.1%}). These fail:\n\n" + _table(["Tests", "Count", "Reason"], rows)
    )


def refused_slots() -> str:
    rows = [[f"`{name}`", "`ORT_NOT_IMPLEMENTED`", reason] for name, reason in UNIMPLEMENTED.items()]
    vendors = f"the {sum(map(is_vendors, SLOTS))} slots of built-in vendor providers, such as CUDA's"
    rows.append([vendors, "as in a CPU build of ONNX Runtime", "those providers come as [plugins](providers.md)"])
    return _table(["slots", "status", "reason"], rows)


def example_plans() -> str:
    """What `pyort inspect --plan` ends with, for the model that the page shows and for each of its branches."""
    (text,) = re.findall(r"```onnx\n(.*?)```", (DOCS / "plans.md").read_text("utf-8"), re.DOTALL)
    session = Session(parser.parse_model(text).SerializeToString(), SessionOptions())
    for sharpens in (True, False):
        session.run({"x": np.ones((3, 64), np.float32), "sharpens": np.array(sharpens)}, ["y"])
    return "```text\n" + "\n\n".join(map(text_of_plan, session.program.plans())) + "\n```\n"


PARTS = {
    "plans.md": {"plans": example_plans},
    "operators.md": {"node suite": node_suite_result, "operators": operator_tables},
    "c-api.md": {"refused slots": refused_slots},
}


def current_page(name: str) -> str:
    page = (DOCS / name).read_text("utf-8")
    for part, generate in PARTS[name].items():
        before, start, rest = page.partition(f"<!-- generated: {part} -->\n")
        page = before + start + generate() + rest[rest.index("<!-- end -->") :]
    return page


if __name__ == "__main__":
    for page_name in PARTS:
        (DOCS / page_name).write_text(current_page(page_name), "utf-8")

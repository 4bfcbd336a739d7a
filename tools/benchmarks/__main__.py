"""Times pyort against ONNX Runtime, and prints Markdown tables. Run nothing else meanwhile."""

import argparse
import compileall
import os
import sys
from pathlib import Path

import pyort
from benchmarks import conditions, reports
from benchmarks.callers import callers
from benchmarks.compiled.report import compiled, subjects
from benchmarks.cores import cores
from benchmarks.llama import building
from benchmarks.llama.catalog import FORMATS
from benchmarks.llama.report import llama
from benchmarks.operators.catalog import FAMILIES
from benchmarks.operators.report import operators
from benchmarks.products.catalog import PRODUCTS
from benchmarks.products.report import products
from benchmarks.racing import RaceError
from benchmarks.workloads import LANGUAGE_WORKLOADS, WORKLOADS
from benchmarks.zoo.catalog import MODELS
from benchmarks.zoo.report import zoo

PARTS = {
    "zoo": zoo,
    "speed": reports.speed,
    "operators": operators,
    "products": products,
    "llama": llama,
    "plans": reports.plans,
    "threads": reports.threads,
    "cores": cores,
    "callers": callers,
    "scaling": reports.scaling,
    "bfloat16": reports.bfloat16,
    "start": reports.start,
    "calls": reports.calls,
    "memory": reports.memory,
    "compiled": compiled,
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tools/benchmark",
        description=__doc__,
        epilog="; ".join(f"{name}: {part.__doc__}" for name, part in PARTS.items()),
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="by default, all of them but `llama`")
    add("--only", metavar="TEXT", action="append", help="models or operators whose name, family or group has this text")
    add(
        "--rounds",
        type=int,
        help="turns for each contender (default: zoo, operators, llama 2; products 1; cores 8; others 3)",
    )
    add("--language-models", action="store_true", help="also SmolLM2, and the part `llama`; they install torch")
    add("--openvino", action="store_true", help="also time OpenVINO's CPU runtime, in the parts `zoo` and `speed`")
    add("--free-threaded", type=Path, metavar="PYTHON", help="one without the GIL that has pyort, for `callers`")
    add("--config", metavar="KEY=VALUE", action="append", default=[], help="a config entry for pyort's sessions")
    add("--chart", type=Path, metavar="SVG", help="draw the zoo's speeds into this file")
    return parser


def read_settings(arguments: list[str]) -> argparse.Namespace:
    """Besides the options, the result has the zoo's `models`, `operators`, `products`, `formats` and `workloads`."""
    parser = _parser()
    settings = parser.parse_args(arguments)

    def is_chosen(group: str, name: str) -> bool:
        return any(text.lower() in f"{group} {name}".lower() for text in settings.only or [""])

    for name in settings.parts:
        if name not in PARTS:
            parser.error(f"there is no part {name!r}; choose from {', '.join(PARTS)}")
    if settings.rounds is not None and settings.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not all("=" in entry for entry in settings.config):
        parser.error("--config takes KEY=VALUE")
    settings.config = dict(entry.split("=", 1) for entry in settings.config)
    settings.models = [model for model in MODELS if is_chosen(model.family, model.name)]
    offered = WORKLOADS + LANGUAGE_WORKLOADS * settings.language_models
    settings.workloads = [workload for workload in offered if is_chosen(workload.group, workload.name)]
    settings.products = [product for product in PRODUCTS if is_chosen(product.group, product.name)]
    cases = [(family, case) for family, own in FAMILIES.items() for case in own]
    settings.operators = [(family, case) for family, case in cases if is_chosen(family, case.name)]
    settings.formats = [weights for weights in FORMATS if is_chosen("LLM", weights.name)]
    starting = subjects(with_language_models=settings.language_models)
    settings.subjects = [subject for subject in starting if is_chosen(subject.workload.group, subject.workload.name)]
    asked = settings.parts or [name for name in PARTS if name != "llama" or settings.language_models]
    chosen = {"zoo": settings.models, "operators": settings.operators}
    chosen |= {"products": settings.products, "llama": settings.formats, "compiled": settings.subjects}
    settings.parts = [name for name in asked if chosen.get(name, settings.workloads)]
    if not settings.parts:
        parser.error(f"nothing in {', '.join(asked)} matches {settings.only}")
    if settings.chart and ("zoo" not in settings.parts or not settings.chart.parent.is_dir()):
        parser.error("--chart needs the part `zoo`, and a file in a folder that exists")
    unreached = ("plans", "cores", "callers", "start", "calls", "memory", "compiled")
    if settings.config and (settings.language_models or set(unreached) & set(settings.parts)):
        parser.error(f"--config reaches neither the language models nor the parts {', '.join(unreached)}")
    return settings


def main() -> int:
    settings = read_settings(sys.argv[1:])
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    compileall.compile_dir(Path(pyort.__file__).parent, quiet=1)  # as installing does
    status = 0
    for name in settings.parts:
        peer = f"llama.cpp from llama-cpp-python {building.VERSION}" if name == "llama" else ""
        print(f"## {name}\n\n{conditions.describe(settings.config, peer)}\n", flush=True)
        try:
            PARTS[name](settings)
        except RaceError as error:
            print(f"tools/benchmark {name}: {error}", file=sys.stderr)
            status = 1
        print()
    return status


if __name__ == "__main__":
    sys.exit(main())

"""`pyort conformance` runs the C cases on any library, and reports by family."""

from __future__ import annotations

import argparse
import os
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyort.base.errors import Fail, InvalidArgument, NoSuchFile
from pyort.base.files import replacing
from pyort.base.logging import printable
from pyort.cli.config import include_path

if TYPE_CHECKING:
    from pyort.conformance.suite import Case, Result

_KINDS = {"abi": "the ABI requires", "pyort": "only pyort promises"}


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "conformance",
        help="test a libonnxruntime.so against the ABI",
        description="Runs C cases against a library, each in a process of its own. It needs a C compiler. The exit "
        "status is 1 if a case that the ABI requires fails.",
    )
    parser.add_argument("library", metavar="PATH")
    parser.add_argument("--family", action="append", help="run only this family; may be repeated")
    parser.add_argument("--junit", metavar="FILE", help="also write the results as JUnit XML")
    parser.set_defaults(handler=_report)


def _verdict(result: Result) -> str:
    """Returns "passed", "skipped", "failed" or "crashed"."""
    from pyort.conformance.suite import PASSED, SKIPPED

    return {PASSED: "passed", SKIPPED: "skipped"}.get(result.status, "crashed" if result.status < 0 else "failed")


def _summary(results: dict[Case, Result], kind: str) -> str:
    """Counts the verdicts on the cases of one kind, as in "7/9, 2 failed"."""
    counts = Counter(_verdict(result) for case, result in results.items() if case.kind == kind)
    others = "".join(f", {count} {verdict}" for verdict, count in sorted(counts.items()) if verdict != "passed")
    return f"{counts['passed']}/{counts.total()}{others}" if counts else "-"


def _report(arguments: argparse.Namespace) -> int:
    """Runs the cases, prints the report, and returns 1 if one that the ABI requires has failed."""
    from pyort.conformance.suite import FAMILIES, Suite

    library, families = os.path.abspath(arguments.library), arguments.family or list(FAMILIES)
    if not os.path.isfile(library):
        raise NoSuchFile(f"the library {arguments.library!r} is not a file")
    if unknown := set(families) - FAMILIES.keys():
        raise InvalidArgument(f"there is no family {min(unknown)!r}; the families are {', '.join(FAMILIES)}")
    results: dict[Case, Result] = {}
    with (
        tempfile.TemporaryDirectory(prefix="pyort-") as folder,
        ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
    ):
        suite = Suite(Path(folder), include_path())
        (first,) = suite.run("status", library, [suite.cases("status")[0].name]).values()
        if first.log.startswith(("dlopen:", "dlsym:")):
            raise Fail(f"{arguments.library!r} is not a library with ONNX Runtime's ABI: {first.log.strip()}")
        print(f"{'family':24}{_KINDS['abi']:28}{_KINDS['pyort']}")
        for family in dict.fromkeys(families):
            cases = suite.cases(family)
            run = lambda case: suite.run(family, library, [case.name])[case.name]  # noqa: E731
            own = dict(zip(cases, [run(cases[0]), *pool.map(run, cases[1:])]))  # The first builds what they share.
            print(f"{family:24}{_summary(own, 'abi'):28}{_summary(own, 'pyort')}", flush=True)
            results |= own
    print(f"{'all':24}{_summary(results, 'abi'):28}{_summary(results, 'pyort')}")
    failures = {case: result for case, result in results.items() if _verdict(result) in ("failed", "crashed")}
    for kind, title in _KINDS.items():
        lines = [
            f"  {case.family}.{case.name}: {_last_line(why)}" for case, why in failures.items() if case.kind == kind
        ]
        if lines:
            print(f"\nWhat {title}, and this library fails:", *lines, sep="\n")
    if arguments.junit:
        _write_junit(arguments.junit, results)
    return int(any(case.kind == "abi" for case in failures))


def _last_line(result: Result) -> str:
    """Returns the line of a case's output that best says why it failed."""
    lines = str(result).splitlines()
    return printable(lines[-1] if result.status < 0 else lines[max(len(lines) - 2, 0)])[:200]


def _write_junit(path: str, results: dict[Case, Result]) -> None:
    from xml.etree.ElementTree import Element, ElementTree, SubElement

    tags = {"failed": "failure", "crashed": "error", "skipped": "skipped"}
    root = Element("testsuites")
    for name in dict.fromkeys(f"{case.kind}.{case.family}" for case in results):
        own = {case: result for case, result in results.items() if f"{case.kind}.{case.family}" == name}
        counts = Counter(map(_verdict, own.values()))
        figures = {
            "tests": len(own),
            "failures": counts["failed"],
            "errors": counts["crashed"],
            "skipped": counts["skipped"],
        }
        suite = SubElement(root, "testsuite", {"name": name} | {key: str(count) for key, count in figures.items()})
        for case, result in own.items():
            element = SubElement(suite, "testcase", classname=name, name=case.name)
            if tag := tags.get(_verdict(result)):
                SubElement(element, tag, message=_last_line(result)).text = "\n".join(
                    map(printable, str(result).split("\n"))
                )
    with replacing(path) as file:
        ElementTree(root).write(file, "utf-8", xml_declaration=True)

"""`pyort inspect` shows what a model takes, gives and contains, and what pyort makes of it."""

from __future__ import annotations

import argparse
from collections import defaultdict
from typing import Any

from pyort.base.errors import OrtError
from pyort.cli.models.inputs import Inputs
from pyort.cli.models.options import add_model_parser, open_session, output_names
from pyort.cli.printing import Progress, print_table
from pyort.graph.ir import Port
from pyort.plan.ir.printing import text_of_plan
from pyort.plan.replay.run_state import Timing
from pyort.runtime.invention import tensor_type_in
from pyort.runtime.options import CACHE_KEY
from pyort.runtime.session import Session


def add_parser(subparsers: Any) -> None:
    purpose = "show a model's inputs, outputs and operators, what was fused, and what has no fast path"
    parser = add_model_parser(subparsers, "inspect", purpose, "pyort inspect model.onnx")
    parser.add_argument("--plan", action="store_true", help="also print the plans that a trial run makes")
    parser.set_defaults(handler=_inspect)


def _inspect(arguments: argparse.Namespace) -> int:
    """Runs the model once, and then prints its description, its fusions and its fallbacks."""
    arguments.config.append((CACHE_KEY, "0"))  # Only a load tells what was fused.
    session = open_session(arguments)
    session.provider.target.verifies_plans |= arguments.plan
    inputs = Inputs(session, arguments)
    timings: list[Timing] = []
    failure = None
    try:  # Plans are made at the first run.
        with inputs.completed() as feeds, Progress("running once"):
            session.run(feeds, output_names(session), timings=timings)
    except OrtError as error:
        failure = error
    _print_model(session)
    _print_fusions(session)
    if failure:
        print_table("No fast path: not known, as the trial run failed", [[failure]], "<")
    else:
        _print_fallbacks(timings)
    for plan in session.program.plans() if arguments.plan else ():
        print(f"{text_of_plan(plan)}\n")
    return 0


def _print_model(session: Session) -> None:
    metadata = session.metadata
    facts = {
        "graph": metadata.graph_name,
        "producer": f"{metadata.producer_name} {metadata.producer_version}".strip(),
        "opsets": ", ".join(f"{domain or 'ai.onnx'} {version}" for domain, version in session.opsets.items()),
    }
    print_table("Model", [fact for fact in facts.items() if fact[1]], "<<")
    print_table("Inputs", map(_port_row, session.inputs), "<<<")
    if session.overridable_initializers:
        print_table("Inputs with a default", map(_port_row, session.overridable_initializers), "<<<")
    print_table("Outputs", map(_port_row, session.outputs), "<<<")
    counts = session.operator_counts
    rows = [(count, f"{domain}.{op_type}" if domain else op_type) for (domain, op_type), count in counts.most_common()]
    print_table(f"Operators ({counts.total()} nodes)", rows, "><")


def _port_row(port: Port) -> tuple[str, str, str]:
    """Returns the name, type and shape of an input or output as cells of a table."""
    tensor = tensor_type_in(port.type)
    if tensor is None or tensor.shape is None:
        return port.name, str(port.type or "unknown type"), "any shape" if tensor else ""
    return port.name, str(port.type), f"[{', '.join('?' if dim is None else str(dim) for dim in tensor.shape)}]"


def _print_fusions(session: Session) -> None:
    nodes = defaultdict(list)
    for rule, node, reason in session.provider.fusions:
        nodes[rule, reason].append(node)
    groups = sorted(nodes.items(), key=lambda group: -len(group[1]))
    print_table("Fused", [(len(found), rule) for (rule, reason), found in groups if not reason], "><")
    declined = [(len(found), rule, f"{reason} (first: {found[0]})") for (rule, reason), found in groups if reason]
    if declined:
        print_table("Not fused", declined, "><<")


def _print_fallbacks(timings: list[Timing]) -> None:
    """Prints the operators that ran by their numpy definitions, with the reasons."""
    groups = defaultdict(list)
    for timing in timings:
        if timing.fallback:
            groups[timing.op_type, timing.fallback].append(timing)
    rows = [
        (len(group), op_type, f"{reason} (first: {f'{group[0].node} ' if group[0].node else ''}on {group[0].shapes})")
        for (op_type, reason), group in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]
    print_table("No fast path (calls to numpy in one run)", rows, "><<")

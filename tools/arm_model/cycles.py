"""Feeds llvm-mca the instructions that the kernels execute under qemu, and prints the work for each modelled cycle."""

import argparse
import json
import os
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ARM = ROOT / "build" / "arm"
# Each core has the instruction sets up to this one.
CORES = {"cortex-a55": "dotprod", "neoverse-n1": "dotprod", "neoverse-v1": "i8mm"}
INSTRUCTION_SETS = ["neon", "dotprod", "i8mm"]
BRANCH = re.compile(r"(b|b\.\w+|bl|blr|br|ret|cbn?z|tbn?z)\b")
TARGET = re.compile(r"\b([0-9a-f]+) <.*>")


def output_of(*command: str | Path, **options) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def disassembled(library: Path) -> dict[int, str]:
    listing = output_of("aarch64-linux-gnu-objdump", "--disassemble", "--no-show-raw-insn", library)
    lines = re.findall(r"^ *([0-9a-f]+):\t(.*?)\s*(?://.*)?$", listing, re.MULTILINE)
    return {int(address, 16): instruction for address, instruction in lines}


def executed(code: dict[int, str], starts: list[int]) -> Iterator[int]:
    """Gives the address of each instruction that ran. A block of qemu's log ends at a branch, or is cut sooner."""
    for start, following in pairwise([*starts, -1]):
        end = start
        while not BRANCH.match(code[end]):
            end += 4
        target = TARGET.search(code[end])
        is_cut = start < following <= end and not (target and int(target[1], 16) == following)
        yield from range(start, following if is_cut else end + 4, 4)


def for_assembler(instruction: str) -> str:
    """Calls become jumps, since llvm-mca would charge each for a whole function."""
    return "b ." if re.match(r"(bl|blr|ret)\b", instruction) else TARGET.sub(".", instruction)


def cycles_of(assembly: str, core: str) -> int:
    options = ["-mtriple=aarch64", f"-mcpu={core}", "-iterations=1", "-all-views=false", "-summary-view"]
    report = output_of(os.environ.get("LLVM_MCA", "llvm-mca-19"), *options, input=assembly)
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0])


def recorded(library: Path, pattern: str, log: Path) -> dict:
    """Runs the cases, while qemu logs the blocks of the library that it executes."""
    command = ARM / "python", Path(__file__).with_name("record.py"), library
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "QEMU_CPU": ""}
    base = json.loads(output_of(*command, env=environment))["base"]
    environment |= {"QEMU_LOG": "exec,nochain", "QEMU_LOG_FILENAME": str(log)}
    environment["QEMU_DFILTER"] = f"{base:#x}+{library.stat().st_size:#x}"
    recording = json.loads(output_of(*command, pattern, env=environment))
    if recording["base"] != base:
        raise SystemExit("the library lay elsewhere in the second run, so qemu has logged other code")
    return recording


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/model_arm", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases to model, such as 'int8.*i8mm'")
    parser.add_argument("--cores", nargs="*", choices=CORES, default=list(CORES))
    parser.add_argument("--listing", type=Path, metavar="FILE", help="write how often each instruction ran")
    options = parser.parse_args()
    library = next((ARM / "packages/pyort/kernels").glob("_native*.so"))
    with tempfile.TemporaryDirectory() as folder:
        recording = recorded(library, options.only, Path(folder, "log"))
        log = Path(folder, "log").read_bytes()
    code, listing = disassembled(library), []
    print("| case | `PYORT_ISA` | instructions |", " | ".join(options.cores), "|")
    print("| --- | --- |" + " ---: |" * (1 + len(options.cores)))
    for run in recording["runs"]:
        blocks = re.findall(rb"\[[0-9a-f]+/([0-9a-f]+)/", log[slice(*run["log"])])
        addresses = list(executed(code, [int(start, 16) - recording["base"] for start in blocks]))
        counts, level = Counter(addresses), INSTRUCTION_SETS.index(run["instruction_set"])
        lines = {address: for_assembler(code[address]) for address in counts}
        assembly = "\n".join(lines[address] for address in addresses)
        rates = [
            f"{run['work'] / cycles_of(assembly, core):.2f}" if level <= INSTRUCTION_SETS.index(CORES[core]) else ""
            for core in options.cores
        ]
        print(f"| {run['name']} | `{run['instruction_set']}` | {len(addresses)} |", " | ".join(rates), "|", flush=True)
        listing.append(f"# {run['name']} {run['instruction_set']}")
        listing += (f"{count:6} {address:x} {code[address]}" for address, count in sorted(counts.items()))
    if options.listing:
        options.listing.write_text("\n".join(listing) + "\n")


if __name__ == "__main__":
    main()

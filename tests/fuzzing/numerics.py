"""tools/fuzz numerics SECONDS [SEED...]: checks the rules of numerics on fresh seeds, or explains the given ones.

It prints the first finding of each kind, and fails if there is any. Cases run in a child, so a crash is a finding too.
"""

import os
import secrets
import sys
import time
from contextlib import suppress
from itertools import count
from multiprocessing import get_context

from pyort.base.faults import STRICT_VARIABLE
from support.numerics.checks import Finding, account_of, verdict_on

_PATIENCE_SECONDS = 60


def _serve(parent):
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            parent.send(verdict_on(parent.recv()).findings)


def _findings_of(seeds):
    """Yields a list for each seed."""
    context, child = get_context("spawn"), None
    for seed in seeds:
        if child is None:
            pipe, other_end = context.Pipe()
            child = context.Process(target=_serve, args=[other_end], daemon=True)
            child.start()
            other_end.close()
        pipe.send(seed)
        has_answered = pipe.poll(_PATIENCE_SECONDS)
        try:
            findings = pipe.recv() if has_answered else None
        except EOFError:
            findings = None
        if findings is None:
            child.join(has_answered)
            findings = [Finding("crash" if has_answered else "hang", seed, "some set", f"exit code {child.exitcode}")]
            child.kill()
            child = None
        yield findings


def explain(seeds):
    has_failed = False
    for seed, findings in zip(seeds, _findings_of(seeds)):
        print(account_of(seed), *findings or ["no findings"], "", sep="\n")
        has_failed |= bool(findings)
    return has_failed


def search(seconds):
    first, end, kinds, cases, failures = secrets.randbelow(10**9), time.monotonic() + seconds, set(), 0, 0
    for findings in _findings_of(count(first)):
        for kind, finding in {finding.kind: finding for finding in reversed(findings)}.items():
            if kind not in kinds:
                print(finding, flush=True)
            kinds.add(kind)
        cases, failures = cases + 1, failures + bool(findings)
        if time.monotonic() >= end:
            break
    print(f"{cases} cases from seed {first}: {failures} failed, with {len(kinds)} kinds of finding")
    return bool(failures)


if __name__ == "__main__":
    os.environ[STRICT_VARIABLE] = "1"
    seconds, *seeds = map(int, sys.argv[1:])
    sys.exit(explain(seeds) if seeds else search(seconds))

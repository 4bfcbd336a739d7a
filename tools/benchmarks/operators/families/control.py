"""Branches, loops, sequences and optionals."""

from benchmarks.operators.cases import fed, floats, graph, node

X, STEPS = floats((2, 256), 256), floats((4, 64), 256)
PAIR = "s = SequenceConstruct(x0, x1)"
BRANCHES = (
    "then_branch = t () => (float[?,256] a) { a = Relu(x1) }, else_branch = e () => (float[?,256] b) { b = Neg(x1) }"
)
DECAY = "(int64 i, bool c, float[256] h) => (bool d, float[256] k) { d = Identity(c) k = Tanh(h) }"
SUMS = "(float[256] h, float[256] x) => (float[256] k, float[256] o) { k = Add(h, x) o = Tanh(k) }"
COLLECT = """(int64 i, bool c, seq(float[?]) s) => (bool d, seq(float[?]) t) {
    d = Identity(c) r = Gather(x1, i) t = SequenceInsert(s, r) }"""

CASES = [
    graph("If", f"y0 = If<{BRANCHES}>(x0)", fed(True), X),
    graph("Loop", f"y0 = Loop<body = body {DECAY}>(x0, x1, x2)", fed(4, 200), True, floats(256)),
    graph("Scan", f"y0, y1 = Scan<num_scan_inputs = 1, body = body {SUMS}>(x0, x1)", floats(256), STEPS),
    node("SequenceConstruct", X, X),
    graph("SequenceAt", f"{PAIR} y0 = SequenceAt(s, x2)", X, X, fed(1)),
    graph("SequenceErase", f"{PAIR} y0 = SequenceErase(s, x2)", X, X, 0),
    graph("SequenceLength", f"{PAIR} y0 = SequenceLength(s)", X, X),
    graph("SequenceEmpty", "s = SequenceEmpty() y0 = SequenceInsert(s, x0)", X),
    graph(
        "SequenceInsert",
        f"e = SequenceEmpty() l = Loop<body = body {COLLECT}>(x0, x2, e) y0 = ConcatFromSequence<axis = 0>(l)",
        *(fed(4, 64), STEPS, True),
        note="in a loop",
    ),
    graph("ConcatFromSequence", f"{PAIR} y0 = ConcatFromSequence<axis = 0, new_axis = 1>(s)", X, X),
    node("SplitToSequence", STEPS, keepdims=0),
    graph("SplitToSequence", "s = SplitToSequence<axis = 1>(x0, x1) y0 = SequenceAt(s, x2)", X, 64, 2, note="one part"),
    graph(
        "SequenceMap",
        f"{PAIR} y0 = SequenceMap<body = b (float[?,256] a) => (float[?,256] r) {{ r = Relu(a) }}>(s)",
        X,
        X,
    ),
    node("Optional", X),
    graph("OptionalGetElement", "o = Optional(x0) y0 = OptionalGetElement(o)", X),
    graph("OptionalHasElement", "o = Optional(x0) y0 = OptionalHasElement(o)", X),
]

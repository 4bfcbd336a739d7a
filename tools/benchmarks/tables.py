"""Prints Markdown tables, a row at a time."""


def row(*cells: object) -> None:
    print("|", " | ".join(" ".join(str(cell).split()).replace("|", "\\|") for cell in cells), "|", flush=True)


def heading(*titles: str) -> None:
    row(*titles)
    row(*["---"] * len(titles))


def duration(seconds: float) -> str:
    if seconds < 0.9995e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def speed(ratio: float) -> str:
    """Rounding never shows a runtime that is slower than its peer as its equal, nor a very slow one as zero."""
    return f"{ratio:.3f}x" if ratio < 0.0995 else f"{min(ratio, 0.99) if ratio < 1 else ratio:.2f}x"


def error(share: float) -> str:
    return f"{share:.0e}" if share else "0"

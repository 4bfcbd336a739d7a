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


def error(share: float) -> str:
    return f"{share:.0e}" if share else "0"

"""Prints Markdown tables, a row at a time."""


def row(*cells: object) -> None:
    print("|", " | ".join(" ".join(str(cell).split()).replace("|", "\\|") for cell in cells), "|", flush=True)


def heading(*titles: str) -> None:
    row(*titles)
    row(*["---"] * len(titles))


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} µs" if seconds < 0.9995e-3 else f"{seconds * 1e3:.{3 + (seconds > 0.9995)}g} ms"


def error(share: float) -> str:
    return f"{share:.0e}" if share else "0"

"""Markdown tables, printed row by row as the figures come in."""

from .measure import MB


def table(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def millions(value: float) -> str:
    return f"{value / 1e6:.2f} M"


def megabytes(value: float) -> str:
    return f"{value / MB:,.0f} MB"


def times(ratio: float) -> str:
    return f"{ratio:.{1 if ratio >= 10 else 2}f}x"

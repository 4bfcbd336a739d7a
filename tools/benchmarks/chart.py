"""Draws speed ratios as an SVG bar chart."""

from collections.abc import Mapping
from html import escape

_LABELS, _BARS, _ROW, _TOP = 200, 420, 22, 36


def bar_chart(ratios: Mapping[str, float]) -> str:
    scale, height = _BARS / max(*ratios.values(), 1), _TOP + _ROW * len(ratios) + 10
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for row, (name, ratio) in enumerate(ratios.items()):
        y, color = _TOP + row * _ROW, "#2b7bba" if ratio >= 1 else "#d9622b"
        parts += [
            f'<text x="{_LABELS - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{_LABELS}" y="{y}" width="{ratio * scale:.0f}" height="17" fill="{color}"/>',
            f'<text x="{_LABELS + max(ratio, 1) * scale + 6:.0f}" y="{y + 13}">{ratio:.2f}x</text>',
        ]
    level = f"{_LABELS + scale:.0f}"
    parts += [
        f'<line x1="{level}" x2="{level}" y1="{_TOP - 8}" y2="{height - 6}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{level}" y="{_TOP - 14}" text-anchor="middle">ONNX Runtime\'s speed</text>',
    ]
    size = f'width="{_LABELS + _BARS + 60}" height="{height}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([start, *parts, "</svg>\n"])

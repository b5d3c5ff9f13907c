"""The medians as bars in SVG: a panel for each size, each on its own scale."""

from html import escape

WIDTH, LABELS, BARS, ROW = 760, 290, 390, 24
OURS, THEIRS = "#0b6e99", "#a3adb5"


def draw(panels: dict[str, dict[str, float]]) -> str:
    """The bars of xmitq stand out."""
    shapes, y = [], 0
    for title, rates in panels.items():
        y += ROW + 10
        shapes.append(f'<text x="12" y="{y}" font-weight="bold">{escape(title)}</text>')
        for name, rate in rates.items():
            y += ROW
            length = round(BARS * rate / max(rates.values()))
            shapes += [
                f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{LABELS}" y="{y - 14}" width="{length}" height="18"'
                f' fill="{OURS if name.startswith("xmitq") else THEIRS}"/>',
                f'<text x="{LABELS + length + 6}" y="{y}">{rate:,.0f}</text>',
            ]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + ROW}"'
        ' font-family="sans-serif" font-size="13" fill="#1c2227">'
    )
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([head, background, *shapes, "</svg>\n"])

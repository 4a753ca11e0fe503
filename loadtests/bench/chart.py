"""The docs' one chart: each contestant's CPU for a turn, as bars on one scale."""

from html import escape

from loadtests.bench.meters import Bill

_WIDTH, _LABELS, _BARS, _ROW = 720, 190, 470, 22
_OURS, _OTHERS, _INK = "#1f6feb", "#a8b1bb", "#1f2328"


def draw(panels: dict[str, dict[str, Bill]]) -> str:
    longest = max(bill.each("python") for bills in panels.values() for bill in bills.values())
    title = "CPU milliseconds of Python for one tool turn, one turn at a time"
    shapes, y = [f'<text x="12" y="24" font-size="15" font-weight="bold">{title}</text>'], 30
    for heading, bills in panels.items():
        y += _ROW + 6
        shapes.append(f'<text x="12" y="{y}" font-weight="bold">{escape(heading)}</text>')
        for name, bill in bills.items():
            y += _ROW
            cpu_ms = bill.each("python")
            width, colour = cpu_ms / longest * _BARS, _OURS if name == "Roost" else _OTHERS
            shapes += [
                f'<text x="{_LABELS - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{_LABELS}" y="{y - 12}" width="{width:.1f}" height="15" fill="{colour}"/>',
                f'<text x="{_LABELS + width + 6:.1f}" y="{y}">{cpu_ms:.1f}</text>',
            ]
    style = f'font-family="sans-serif" font-size="13" fill="{_INK}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + 16}" {style} role="img">'
    paper = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([opening, f"<title>{title}</title>", paper, *shapes, "</svg>\n"])

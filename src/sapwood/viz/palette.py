"""A colorblind-safe palette. Whatever a color encodes is also given as text."""

FOREGROUND = "#1d2733"
MUTED = "#566270"
BORDER = "#c9d0d8"
BACKGROUND = "#ffffff"
SHADED_BACKGROUND = "#f3f5f7"
# Okabe and Ito's colors, then two of Paul Tol's.
HUES = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#332288",
    "#ddcc77",
    "#882255",
)
N_CLASS_COLORS = 3 * len(HUES)
# The diverging scale for values, from low to high.
BLUE = "#0072b2"
GRAY = "#aab2ba"
ORANGE = "#d55e00"


def mix_colors(color: str, other: str, fraction: float) -> str:
    """Interpolate linearly from `color`, at a `fraction` of 0, to `other`, at 1."""
    channels = zip(bytes.fromhex(color[1:]), bytes.fromhex(other[1:]), strict=True)
    return "#" + bytes(round(start + (end - start) * fraction) for start, end in channels).hex()


def get_class_color(class_index: int) -> str:
    """Return the color of a class. The hues repeat lighter, and then darker."""
    cycle, hue_index = divmod(class_index % N_CLASS_COLORS, len(HUES))
    if cycle == 0:
        return HUES[hue_index]
    return mix_colors(HUES[hue_index], BACKGROUND if cycle == 1 else FOREGROUND, 0.5)


def get_value_color(position: float) -> str:
    """Return the color at `position`, from 0 to 1, on the diverging scale."""
    return mix_colors(GRAY, ORANGE if position > 0.5 else BLUE, min(abs(2 * position - 1), 1))

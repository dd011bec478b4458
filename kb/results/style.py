"""The colours and the wording that all pictures share."""

from prmkb.results.posteriors import Marginals

INK, MUTED, LINE, FAINT = "#1f2933", "#66727f", "#9aa5b1", "#eef1f4"
BLUE, PALE_BLUE = "#2b6cb0", "#dcebfa"
AMBER, PALE_AMBER = "#c77700", "#fdf0d5"
GREEN, PALE_GREEN = "#2f855a", "#def3e6"
RED = "#c53030"
STATE_COLOURS = (BLUE, "#dd8a00", RED, GREEN, "#805ad5", "#00a3c4", "#d53f8c", MUTED)


def clipped(text: str, most: int = 40) -> str:
    """Return one printable line. A long one loses its middle, since ids and attributes differ at the ends."""
    text = "".join(sign if sign.isprintable() else "?" for sign in text)
    if len(text) <= most:
        return text
    before = most // 2
    after = most - before - 1
    return f"{text[:before]}…{text[-after:]}"


def percent(prob: float) -> str:
    """Give three digits of any probability, as `12.3%`, `0.420%` or `9.50e-7`. Only 0 shows as 0%."""
    if prob <= 0 or prob >= 1:
        return f"{prob:.0%}"
    if prob < 0.001:
        return f"{prob:.2e}".replace("e-0", "e-")
    return ">99.9%" if prob > 0.999 else f"{100 * prob:#.3g}%"


def counted(number: int, one: str, many: str | None = None) -> str:
    """Write a number with its noun, as `1 class` or `1,200 classes`."""
    noun = one if number == 1 else many or f"{one}s"
    return f"{number:,} {noun}"


def caveat(marginals: Marginals) -> str:
    """Return what a picture has to say about an inexact answer, or nothing."""
    if marginals.exact:
        return ""
    return "Approximate, not exact" + ("" if marginals.converged else ", and not converged")


def span_text(low: float, high: float, digits: int) -> str:
    """Return "LOW to HIGH" to at least so many digits, and to more if that spares an exponent or tells the
    two apart."""
    if (largest := max(abs(low), abs(high))) < 1e7:
        digits = max(digits, len(f"{largest:.0f}"))
    while low != high and f"{low:.{digits}g}" == f"{high:.{digits}g}" and digits < 12:
        digits += 1
    return f"{low:.{digits}g} to {high:.{digits}g}"

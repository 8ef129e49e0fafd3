"""Typeset labels: partons, expressions in them, observables and tolerances.

Results store their labels as plain text, such as "d / u at x = 0.3, Q = 100 GeV". The functions here recognise what
pdfscan itself writes, and return it in matplotlib's notation, with mathematics between dollars. All other text is the
user's, and is shown letter for letter. ``html`` turns any such label into markup for the pages.
"""

import ast
import re

from markupsafe import Markup, escape

from pdfscan.analysis.results.scans import Interval, with_errors
from pdfscan.analysis.results.surveys import Curves
from pdfscan.qcd import flavours

_PARTONS = {name: rf"\bar{{{name[0]}}}" if name.endswith("bar") else name for name in flavours.NAMES} | {
    "uv": "u_v",
    "dv": "d_v",
    "valence": "V",
    "sea": "S",
    "gluon": "g",
    "singlet": r"\Sigma",
}
_LUMINOSITIES = {"gg": "gg", "qq": "qq", "qqbar": r"q\bar{q}", "qg": "qg"}
_PARAMETERS = {"alpha_s": r"$\alpha_s(M_Z)$", "mc": "$m_c$ [GeV]", "mb": "$m_b$ [GeV]"}
_TOTALS = {
    "sigma(gg -> H) [pb]": r"$\sigma(gg \to H)$ [pb]",
    "sigma(W+) B [pb]": r"$\sigma(W^{+})\,B$ [pb]",
    "sigma(W-) B [pb]": r"$\sigma(W^{-})\,B$ [pb]",
    "sigma(Z) B [pb]": r"$\sigma(Z)\,B$ [pb]",
}
_NUMBER = r"[-+.\de]+"
#: How tightly the parts of an expression hold together, which decides where brackets are needed.
_SUM, _PRODUCT, _ATOM = range(3)


def text(words: str, width: int = 70) -> str:
    """Users' text as a label: on one line, cut to ``width`` letters, and never read as mathematics.

    A legend would leave out a label that starts with an underscore, so that gets a space in front.
    """
    words = " ".join(str(words).split())
    words = words if len(words) <= width else words[: width - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return (" " * words.startswith("_")) + words.replace("$", r"\$")


def number(value: float, digits: int = 4) -> str:
    """A number in mathematical notation, without the dollars: 0.023, or 3 times 10^-5."""
    if value == 0 or 1e-3 <= abs(value) < 1e5:
        return f"{float(f'{value:.{digits}g}'):g}"
    mantissa, power = f"{value:.{digits - 1}e}".split("e")
    return (rf"{float(mantissa):g}\times" if float(mantissa) != 1 else "") + f"10^{{{int(power)}}}"


def energy(gev: float) -> str:
    """An energy with its unit, which is TeV from 1 TeV on."""
    return f"{gev / 1000:g} TeV" if gev >= 1000 else f"{gev:.4g} GeV"


def symbol(flavour: str) -> str:
    """A flavour in mathematical notation, without the dollars."""
    return _PARTONS.get(flavour.lower(), flavour)


def _typeset(node: ast.expr, template: str) -> tuple[str, int, int | None]:
    """An expression in partons, each put into ``template``; how tightly it binds; and its degree in the partons.

    The degree is 1 for u - d and 0 for d / u. It is None if the terms differ in it.
    """

    def inner(part: ast.expr, least: int) -> tuple[str, int | None]:
        written, binding, degree = _typeset(part, template)
        return written if binding >= least else f"({written})", degree

    match node:
        case ast.Constant(value=int() | float() as value):
            return number(value, 6), _ATOM, 0
        case ast.Name(id=name) if name in _LUMINOSITIES:
            return rf"\mathcal{{L}}_{{{_LUMINOSITIES[name]}}}", _ATOM, 0
        case ast.Name(id=name):
            return template.format(_PARTONS[name.lower()]), _ATOM, 1
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            written, degree = inner(operand, _PRODUCT)
            return f"-{written}", _SUM, degree
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub() as sign, right=right):
            (first, own), (second, other) = inner(left, _SUM), inner(right, _PRODUCT)
            return (
                f"{first}{'+' if isinstance(sign, ast.Add) else '-'}{second}",
                _SUM,
                own if own == other else None,
            )
        case ast.BinOp(left=left, op=ast.Mult() | ast.Div() as operator, right=right):
            (first, own), (second, other) = inner(left, _PRODUCT), inner(right, _ATOM)
            joint, power = ("/", -1) if isinstance(operator, ast.Div) else (r"\cdot ", 1)
            return (
                first + joint + second,
                _PRODUCT,
                None if own is None or other is None else own + power * other,
            )
        case ast.BinOp(left=left, op=ast.Pow(), right=right):
            return f"({inner(left, _SUM)[0]})^{{{inner(right, _SUM)[0]}}}", _ATOM, None
        case ast.Call(func=ast.Name(id="sqrt" | "log" | "exp" as name), args=[argument]):
            written, degree = inner(argument, _SUM)
            form = {"sqrt": r"\sqrt{{{}}}", "log": r"\ln({})", "exp": r"\exp({})"}[name]
            return form.format(written), _ATOM, 0 if degree == 0 else None
        case ast.Call(func=ast.Name(id=name), args=[*arguments]) if arguments:
            at = r",\,".join(inner(one, _SUM)[0] for one in arguments)
            return f"{template.format(_PARTONS[name.lower()])}({at})", _ATOM, 1
    raise ValueError


def _mathematics(words: str, template: str | None = None) -> tuple[str, int] | None:
    """``words`` typeset, and how tightly they bind; None if they are no expression in partons.

    Partons stand for xf. Without a ``template`` for them, x is written once, and not at all where it cancels.
    """
    try:
        tree = ast.parse(words.replace("^", "**").strip(), mode="eval").body
        written, binding, degree = _typeset(tree, template or "{}")
    except (SyntaxError, ValueError, KeyError, RecursionError, MemoryError):
        return None
    if template or degree == 0:
        return written, binding
    if degree == 1 and (binding != _PRODUCT):
        return f"x{written}" if binding == _ATOM and isinstance(
            tree, ast.Name | ast.Call
        ) else f"x({written})", _ATOM
    return _typeset(tree, "x{}")[:2]


def expression(words: str) -> str:
    """A parton, an expression in partons or a luminosity: "g" becomes xg, and "dbar / ubar" the typeset ratio."""
    return f"${found[0]}$" if (found := _mathematics(words)) else text(words, 40)


def observable(label: str) -> str:
    """The ``label`` of an observable, typeset if it is one that pdfscan made."""
    if label in _PARAMETERS:
        return _PARAMETERS[label]
    what, _, where = label.partition(" at ")
    pairs = [
        re.fullmatch(rf"(x|Q|M|sqrt\(s\)) = ({_NUMBER})( [GT]eV)?", one) for one in where.split(", ") if where
    ]
    if moment := re.fullmatch(rf"<x\^({_NUMBER})> of (.+)", what):
        power = {"0": "1", "1": "x"}.get(moment[1], f"x^{{{moment[1]}}}")
        found = _mathematics(
            moment[2], rf"\langle {power.replace('{', '{{').replace('}', '}}')}\rangle_{{{{{{}}}}}}"
        )
        name = found and f"${found[0]}$"
    elif (channel := what.removesuffix(" [GeV^-2]").removesuffix(" luminosity")) in _LUMINOSITIES:
        name = expression(channel) + " [GeV$^{-2}$]" * what.endswith("]")
    elif what in _TOTALS:
        name = _TOTALS[what]
    else:
        # A label such as "gluon" or "2", with neither a point nor any arithmetic, is a name that the user chose.
        found = _mathematics(what) if where or re.search(r"[a-z].*[-+*/(]", what) else None
        name = found and f"${found[0]}$"
    if not name or not all(pairs):
        return text(label)
    try:
        at = [f"${one[1]} = {number(float(one[2]), 6)}${one[3] or ''}" for one in pairs if one]
    except ValueError:
        return text(label)
    return name + (" at " + ", ".join(at).replace("sqrt(s)", r"\sqrt{s}") if at else "")


def tolerance(words: str) -> str:
    """A tolerance in words, such as "Delta chi2 + P = 100, 90% CL"."""
    return re.sub(r"Delta chi2( \+ P)?( = [\d.]+(?=,))?", r"$\\Delta\\chi^2\1\2$", words)


def confidence(level: float) -> str:
    """A level in per cent. One standard deviation is called 68%, as everybody does."""
    return f"{68 if 68 <= level < 68.4 else level:.3g}% CL"


def where(curves: Curves) -> str:
    """The scale of some PDFs, or the energy of some luminosities."""
    return rf"$\sqrt{{s}}$ = {energy(curves.sqrt_s)}" if curves.sqrt_s else f"$Q$ = {curves.q:.4g} GeV"


def with_ends(central: float, low: float, high: float) -> str:
    """A value with the distance to its upper end above it, and that to its lower end below it.

    If they need a power of ten, all three share one.
    """
    parts, power = with_errors(central, low, high), 0
    if "e" in parts:
        power = int(f"{max(abs(low), abs(high)):e}".partition("e")[2])
        parts = with_errors(*(one / 10.0**power for one in (central, low, high)))
    value, up, down = (re.sub(r"e\+?(-?)0*(\d+)", r"\\times 10^{\1\2}", one) for one in parts.split())
    written = f"({value})" if "^" in value else value
    written += f"^{{{up}}}_{{{down}}}"
    return rf"${written}\times 10^{{{power}}}$" if power else f"${written}$"


def interval(found: Interval) -> str:
    """The result of a scan. It is given in words if an end has no value."""
    low, high = found.lower.value, found.upper.value
    return found.in_words if low is None or high is None else with_ends(found.central, low, high)


_LETTERS = {
    **{
        "Delta": "Δ",
        "Sigma": "Σ",
        "chi": "χ",
        "nu": "\N{GREEK SMALL LETTER NU}",
        "mu": "μ",
        "pi": "π",
        "eta": "η",
    },
    **{
        "alpha": "\N{GREEK SMALL LETTER ALPHA}",
        "sigma": "\N{GREEK SMALL LETTER SIGMA}",
        "pm": "±",
        "cdot": "·",
        "to": "→ ",
    },
    **{
        "times": "\N{MULTIPLICATION SIGN}",
        "langle": "⟨",
        "rangle": "⟩",
        "sqrt": "√",
        "ln": "ln",
        "exp": "exp",
    },
}


def _markup(mathematics: str) -> str:
    """The part of TeX that this package's labels use, as HTML. Groups are replaced from the inside out."""
    done = str(escape(mathematics)).replace(r"\,", " ").replace("-", "\N{MINUS SIGN}")
    done = re.sub(r"\\bar\{(\\?\w+)\}", r'<span class="bar">\1</span>', done)
    done = re.sub(r"\\sqrt\{(\w)\}", r"√\1", re.sub(r"\\math(?:cal|rm)\{(\w+)\}", r"\1", done))
    done = re.sub(r"\\([A-Za-z]+) ?", lambda found: _LETTERS.get(found[1], found[1]), done)
    while (group := re.search(r"([_^]?)\{([^{}]*)\}|([_^])([^{])", done)) is not None:
        tag = {"_": "sub", "^": "sup"}.get(group[1] or group[3])
        inside = group[4] or group[2]
        done = (
            done[: group.start()]
            + (f"<{tag}>{inside}</{tag}>" if tag else f"({inside})")
            + done[group.end() :]
        )
    # An upper and a lower index of one symbol stand above each other.
    done = re.sub(r"<sub>([^<]*)</sub><sup>([^<]*)</sup>", r"<sup>\2</sup><sub>\1</sub>", done)
    stacked = r'<span class="stack"><span>\1</span><span>\2</span></span>'
    done = re.sub(r"<sup>([^<]*)</sup><sub>([^<]*)</sub>", stacked, done)
    return re.sub(r"(<[^>]*>)|([A-Za-z]+)", lambda found: found[1] or f"<i>{found[2]}</i>", done)


def html(label: str) -> Markup:
    """A label that one of these functions made, for a page."""
    parts = re.split(r"(?<!\\)\$", label)
    return Markup(
        "".join(
            f'<span class="math">{_markup(part)}</span>' if k % 2 else escape(part.replace(r"\$", "$"))
            for k, part in enumerate(parts)
        )
    )

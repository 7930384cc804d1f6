"""Numbers in text: as programs write them, and as people do."""

import re
from decimal import Decimal

_EXPONENT = r"(?:[eE][+-]?[0-9]{1,6})?"
_PLAIN = re.compile(rf"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}|(?i:inf|infinity))|(?i:nan)", re.ASCII)
_TWO_READINGS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_SIGNED = re.compile(r"\((?P<owed>.+)\)|[-\u2212] ?(?P<led>.+)|(?P<trailed>.*\S) ?-|\+?(?P<positive>.+)")
_SEPARATORS = " \u00a0\u202f\u2009'\u2019"


def _grammar(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?P<gap>[{other}{_SEPARATORS}])(?:[0-9]{{3}}(?P=gap))*[0-9]{{3}}"
    # Groups of two before the last are India's: 12,34,567.
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if other == "," else ""
    return re.compile(
        rf"(?=[{mark}]?[0-9])(?P<whole>[0-9]*|{grouped}{lakhs})"
        rf"(?:[{mark}](?P<fraction>[0-9]*))?(?P<exponent>{_EXPONENT})"
    )


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def plain(text: str) -> Decimal:
    """Digits with a sign, a point and an exponent; or NaN or Infinity."""
    if not _PLAIN.fullmatch(text := text.strip()):
        raise ValueError("is not a number. Write it like -1234.56")
    return Decimal(text)


def typed(text: str, decimal: str | None, comma_suspected: bool) -> Decimal:
    """Also with thousands separators, a trailing minus or an accountant's brackets."""
    text = text.strip()
    point_is_sure = decimal == "." or not (decimal or comma_suspected)
    if (point_is_sure or "." not in text) and _PLAIN.fullmatch(text):
        return Decimal(text)

    sign, digits = _unsigned(text)
    if not decimal and _TWO_READINGS.fullmatch(digits) and (comma_suspected or "," in digits):
        raise ValueError(
            f"is ambiguous: its {digits[-4]!r} may mark decimals or thousands. Give ba.Files decimal='.' or decimal=','"
        )
    for mark in decimal or (".," if comma_suspected else "."):
        if found := _GRAMMARS[mark].fullmatch(digits):
            whole = "".join(filter(str.isdigit, found["whole"]))
            return Decimal(f"{sign}{whole}.{found['fraction'] or ''}{found['exponent']}")

    if any(grammar.fullmatch(digits) for grammar in _GRAMMARS.values()):
        if decimal:
            raise ValueError(f"is not a number with decimal={decimal!r}. Correct the value or that option")
        raise ValueError("is a number only if the decimal mark is a comma. If it is, give ba.Files decimal=','")
    raise ValueError(
        f"is not a number. Write it like -1234{decimal or '.'}56, with no unit; "
        "if it stands for no value, name it in ba.Files(null=)"
    )


def needs_decimal_comma(text: str) -> bool:
    """Whether the text is a number with a decimal comma, and none with a decimal point."""
    digits = _unsigned(text.strip())[1]
    return bool(_GRAMMARS[","].fullmatch(digits)) and not _GRAMMARS["."].fullmatch(digits)


def _unsigned(text: str) -> tuple[str, str]:
    if (found := _SIGNED.fullmatch(text)) is None:
        return "", text
    return "" if found["positive"] else "-", found[found.lastindex or 0]

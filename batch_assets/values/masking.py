"""Takes values out of texts that others wrote. No spelling of a value is guessed: what could be one goes."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date
from functools import cached_property
from typing import Any

from batch_assets.values.codec import Redacted, split, to_json

REDACTED = Redacted("[redacted]")
PURGED = "[purged]"

WORD = re.compile(r"[^\s!-/:-@\[-`{-~]+")
# What is masked as a whole, so that neither an escape nor a separator can hide a part of a value.
TOKEN = re.compile(r"""\[redacted\]|(?:\\.|[^\s"'`()\[\]{}<>=,:;]|(?<=\d)[,:](?=\d)|(?<=\w)'(?=\w))+""")
ESCAPED_OR_CUT = re.compile(r"\\|%[0-9A-Fa-f]{2}|&#?\w|\w\?+\w|\ufffd|\.\.\.|…")
# From the first quote to the last, since a value may hold quotes itself.
QUOTED = re.compile(r"""(?<!\w)b?["'`](?:.*["'`]|.*)""", re.DOTALL)
DETAIL = re.compile(r"\.? (?:DETAIL: +)?(?:Key \(|Failing row contains|Partition key of the failing row).*", re.DOTALL)
"""PostgreSQL's, which quotes whole rows."""
NAMES = re.compile(
    r"""(?:\b(?:[Cc]olumn|[Cc]onstraint|CONSTRAINT|[Rr]elation|[Tt]able|[Ff]ield|index|view|domain|schema
            |for[ ]key|failed[ ]for)
            [ ](?:["'`][\w$. -]+["'`]\.?)+
          | \b(?:for[ ](?:table|schema|sequence|view|function|enum)|no[ ]such[ ](?:table|column|function):)[ ][\w.]+
          | (?<=constraint[ ]failed:[ ]).*
          | ^Cannot[ ][a-z :]+constraint[ ]fails[ ]\(`.*
          | \b(?:character|varying|numeric|bit)\([\d,]+\)
          | ^(?:[Dd]uplicate[ ](?:key|entry)|UNIQUE[ ]constraint) )""",
    re.VERBOSE,
)
"""What a database's words take from the schema, and never from a row."""
SHORT = 4
TELLING_KEY = 8
"""A result key may hold a shorter redacted value by chance."""
TRUTHS = {"t", "f", "true", "false", "yes", "no"}
# fmt: off
ERROR_WORDS = frozenset({
    "a", "aborted", "access", "administrator", "after", "all", "allowed", "already", "ambiguous", "an", "and", "are",
    "argument", "at", "attribute", "base", "be", "because", "been", "before", "bigint", "boolean", "broken", "by",
    "bytes", "can", "can't", "canceling", "cannot", "cast", "character", "check", "clients", "closed", "column",
    "command", "concurrent", "connect", "connection", "connections", "constraint", "conversion", "convert", "could",
    "data", "database", "date", "deadlock", "decimal", "decode", "default", "denied", "detected", "device", "disk",
    "division", "does", "doesn't", "down", "due", "duplicate", "during", "encode", "encoding", "entry", "error",
    "exceeded", "execute", "exist", "exists", "expected", "expression", "extend", "failed", "field", "file", "float",
    "for", "foreign", "format", "found", "from", "full", "function", "gone", "has", "have", "in", "incorrect", "index",
    "input", "insert", "int", "integer", "interrupted", "invalid", "is", "json", "key", "killed", "left", "list",
    "literal", "lock", "locked", "lost", "many", "memory", "missing", "must", "mysql", "near", "no", "nonetype", "not",
    "null", "numeric", "object", "of", "on", "operand", "operator", "or", "out", "overflow", "permission", "query",
    "range", "read", "read-only", "refused", "relation", "reset", "row", "row-level", "security", "select", "serialize",
    "server", "shutting", "space", "sql", "statement", "str", "string", "such", "supported", "syntax", "system",
    "table", "terminating", "text", "the", "time", "timed", "timeout", "timestamp", "to", "too", "transaction",
    "truncated", "type", "unable", "unexpectedly", "unique", "unknown", "unsupported", "update", "user", "value",
    "violates", "wait", "was", "when", "while", "with", "write", "zero",
})
# fmt: on


def leaves(value: Any) -> Iterator[Any]:
    """The values that a value is made of, but for NULL and what is masked already."""
    if isinstance(value, Mapping):
        yield from leaves(list(value.values()))
    elif isinstance(value, list | tuple | set):
        for each in value:
            yield from leaves(each)
    elif value is not None and not isinstance(value, Redacted):
        yield value


def _spellings(leaf: Any) -> list[str]:
    if isinstance(leaf, bytes | bytearray | memoryview):
        return [bytes(leaf).decode(errors="replace"), bytes(leaf).hex()]
    return [str(leaf)]


def _words(text: str) -> list[str]:
    """With no letter case and no accents."""
    if not text.isascii():
        text = "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return WORD.findall(text.casefold())


def _numbers(text: str) -> set[str]:
    return {each.lstrip("0") for each in re.findall(r"\d+", text)}


def _masking(text: str, is_safe: Callable[[re.Match[str]], bool]) -> str:
    def mask(found: re.Match[str]) -> str:
        if found[0] == REDACTED or not WORD.search(found[0]) or is_safe(found):
            return found[0]
        return REDACTED + "." * (found[0].endswith(".") and not found[0].endswith(".."))

    return re.sub(r"\[redacted\](?:[\s,:;]*\[redacted\])+", REDACTED, TOKEN.sub(mask, text))


def _of_database(text: str, scrub: Callable[[str], str], is_name: Callable[[str], bool]) -> str:
    """Its names stay, its details and all else in quotes go, and `scrub` has the rest."""
    text, parts, done = DETAIL.sub("", text), [], 0
    for name in NAMES.finditer(text):
        before = text[done : name.start()]
        # After a quote that nothing has closed, it is part of a value.
        is_in_value = QUOTED.search(before) and not re.search(r"""["'`] (?:for |of )?\Z""", before)
        if not is_in_value and is_name(name[0]):
            parts += [scrub(QUOTED.sub(REDACTED, before)), name[0]]
            done = name.end()
    return "".join([*parts, scrub(QUOTED.sub(REDACTED, text[done:]))])


def withheld(text: str, public: str = "") -> str:
    """For a text that may be about any row: only the usual words of errors stay, and those of a `public` text."""
    known = ERROR_WORDS | {token.strip(".").casefold() for token in TOKEN.findall(public)}

    def is_public(quoted: re.Match[str]) -> str:
        return quoted[0] if len(inside := quoted[0][1:-1]) > 1 and inside in public else REDACTED

    text = QUOTED.sub(is_public, DETAIL.sub("", text))
    return _masking(text, lambda token: token[0].strip(".").casefold() in known)


def database_error(text: str) -> str:
    """`withheld`, with the names of tables, columns and constraints left in."""
    return _of_database(text, withheld, lambda name: True)


class Secrets:
    """The redacted values of the rows that a text is about, and the other values of those rows."""

    def __init__(self, values: Iterable[Any] = (), others: Iterable[Any] = ()) -> None:
        self._values = list(leaves(list(values)))
        self._others = list(others)

    @classmethod
    def of_all(cls, several: Iterable["Secrets"]) -> "Secrets":
        parts = list(several)
        return cls([each._values for each in parts], [each._others for each in parts])

    def __bool__(self) -> bool:
        return bool(self._values)

    @cached_property
    def _texts(self) -> list[str]:
        return sorted({text for leaf in self._values for text in _spellings(leaf) if text.strip()}, key=len)[::-1]

    @cached_property
    def _vocabulary(self) -> set[str]:
        words = {word for text in self._texts for word in _words(text)}
        for leaf in self._values:
            if isinstance(leaf, date):
                words.update(_words(f"{leaf:%a %A %b %B %y}"))
            elif isinstance(leaf, bool):
                words |= TRUTHS | {"0", "1"}
        return words | {part for word in words for part in re.findall(r"\D{2,}", word)}

    @cached_property
    def _joined(self) -> str:
        return " ".join(self._vocabulary)

    @cached_property
    def _digits(self) -> set[str]:
        return _numbers(self._joined)

    @cached_property
    def _public(self) -> set[str]:
        return {token.strip(".") for leaf in leaves(self._others) for token in TOKEN.findall(str(leaf)[:1000])}

    def _is_safe(self, found: re.Match[str]) -> bool:
        token = found[0]
        if ESCAPED_OR_CUT.search(token) or any(map(self._is_part, _words(token))):
            return False
        if not self._digits or not (numbers := _numbers(token)):
            return True
        # Numbers and dates have too many spellings to look for, so a number stays only if it is known to be another.
        if numbers & self._digits or re.match(r" \d{3}", found.string[found.end() :]):
            return False
        return token.strip(".") in self._public or re.fullmatch(r"\d\d?\.?", token) is not None

    def _is_part(self, word: str) -> bool:
        if word in self._vocabulary or len(word) < SHORT:
            return word in self._vocabulary
        return word in self._joined or any(len(each) >= SHORT and each in word for each in self._vocabulary)

    def text(self, text: str) -> str:
        """Without each word that is part of a secret, escaped or cut, and without the numbers that may be one."""
        if not self:
            return text
        for secret in self._texts:
            if not WORD.search(secret):
                text = text.replace(secret, REDACTED)
        return _masking(DETAIL.sub("", text), self._is_safe)

    def refusal(self, text: str) -> str:
        """A database's words about a row."""
        return _of_database(text, self.text, lambda name: not self.are_in(name.partition(" ")[2], SHORT))

    def misfit(self, text: str, *, is_secret: bool) -> str:
        """Our own words about a value, which have it in quotes."""
        return QUOTED.sub(lambda found: REDACTED if is_secret or self.text(found[0]) != found[0] else found[0], text)

    def are_in(self, value: Any, shortest: int = 0) -> bool:
        """Whether a value is a secret of at least that length, or holds one, whatever its case and its separators."""
        for text in (text for leaf in leaves(value) for text in _spellings(leaf)):
            words = _words(text) or [text]
            for secret in ("".join(_words(each)) or each for each in self._texts):
                if len(secret) >= shortest and secret in (words if len(secret) < SHORT else "".join(words)):
                    return True
        return False


def without_values(text: str, values: Iterable[Any]) -> str:
    """For a purge, which must leave a reason's own words alone: only whole values go, or the start of a long one."""
    found = list(leaves(list(values)))
    plain = {text for leaf in found for text in (*_spellings(leaf), str(split(leaf)[0]))}
    spellings = {form.strip() for each in plain for form in (each, ascii(each)[1:-1], to_json(each)[1:-1])}
    for each in sorted(filter(None, spellings), key=len, reverse=True):
        is_common = each.casefold() in ERROR_WORDS or re.fullmatch("[a-z]{1,3}", each)
        if not is_common and each[:24].casefold() in text.casefold():
            rest = "" if len(each) <= 24 else f"(?:{re.escape(each[24:300])}|.*)"
            text = re.sub(rf"(?<![\w\[]){re.escape(each[:24])}{rest}(?!\w)", PURGED, text, flags=re.I | re.DOTALL)
    numbers = _numbers(" ".join(plain))
    digits = {re.sub(r"\D", "", each).strip("0") for each in plain}

    def respelled(number: re.Match[str]) -> str:
        joined = re.sub(r"\D", "", number[0])
        is_value = len(joined) >= SHORT and (_numbers(number[0]) <= numbers or joined.strip("0") in digits)
        return PURGED if is_value else number[0]

    text = re.sub(r"\d+(?:(?:, |[-.,:/ T])\d+)*", respelled, text)
    words = {word for each in plain for word in _words(each)}
    return re.sub(
        r"""(?<!\w)(["'])(.{4,}?)\1(?!\w)""",
        lambda quoted: PURGED if ESCAPED_OR_CUT.search(quoted[2]) and words & set(_words(quoted[2])) else quoted[0],
        text,
    )

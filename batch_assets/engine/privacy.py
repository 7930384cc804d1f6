"""Which columns can be redacted, and errors as they may be stored and shown when some are."""

import linecache
import traceback
from collections.abc import Collection, Iterator

from batch_assets.databases import Databases
from batch_assets.databases.tokens import tree
from batch_assets.errors import ConfigurationError, UserCodeError
from batch_assets.model.documents import children_of, linked_names
from batch_assets.model.pipeline import Pipeline
from batch_assets.ports.comparison import Comparison
from batch_assets.ports.source import SourceDescription
from batch_assets.values.columns import loose
from batch_assets.values.masking import database_error, withheld

WITHHELD = "withheld"
"""Among a comparison's counts: the texts that the comparer wanted kept, and that were not."""


def check(pipeline: Pipeline, source: SourceDescription) -> None:
    """Refuse a `redact` that the source cannot keep to."""
    if not pipeline.redaction:
        return
    if not source.names:
        raise ConfigurationError(
            "`redact` needs a source that can be read again, since a replay takes the redacted values from there. "
            "A ba.Reader cannot be: read a table with a key, or files."
        )
    if source.live and not source.key:
        raise ConfigurationError(
            "`redact` needs a source that can be read again, since a replay takes the redacted values from there. "
            "This one has no key: give it a primary key, or name unique columns with key=."
        )
    paths = dict(_columns(source))
    for name in pipeline.redacted_names:
        if loose(name) not in map(loose, [*paths, *paths.values()]):
            raise ConfigurationError(f"`redact` names {name}, but the source has only {', '.join(paths)}.")
    _check_links(pipeline, pipeline.source)
    for name in filter(pipeline.redaction.covers, source.key):
        raise ConfigurationError(
            f"`redact` names {name}, which is in the source's key, and the ledger finds rows by their keys. "
            "Name other unique columns with key=, or take it out of `redact`."
        )


def _columns(source: SourceDescription, prefix: str = "") -> Iterator[tuple[str, str]]:
    """The path and the name of each, also of the children's."""
    yield from ((prefix + name, name) for name in source.names)
    for name, child in source.children.items():
        yield from _columns(child, f"{prefix}{name}.")


def _check_links(pipeline: Pipeline, declared: object, prefix: str = "") -> None:
    for name in filter(pipeline.redaction.covers, (prefix + name for name in linked_names(declared))):
        raise ConfigurationError(
            f"`redact` names {name}, which pairs children with their parents, and messages and the list of orphans "
            "show those values. Pair them by other columns, or take it out of `redact`."
        )
    for name, child in children_of(declared).items():
        _check_links(pipeline, child, f"{prefix}{name}.")


def check_fixed(pipeline: Pipeline, source: SourceDescription) -> None:
    """Only before a plan is stored. Refusing its resume would take nothing out of the ledger."""
    if not pipeline.redaction or source.table is None:
        return
    for text in source.fixed:
        names = (each.name for each in tree(text, source.table.database.tokenizer).leaves())
        for name in filter(pipeline.redaction.covers, names):
            raise ConfigurationError(
                f"`redact` names {name}, and so does the subquery {' '.join(text.split())}, whose value would be "
                "stored with the plan. Choose the rows by another column, or with IN or EXISTS, which store nothing."
            )


def conceal(message: str, error: BaseException, databases: Databases) -> str:
    """An error's message without what a database or the user's exception may have taken from a row."""
    if isinstance(error, UserCodeError) and (cause := error.__cause__) and message.endswith(f": {cause}"):
        return message.removesuffix(str(cause)) + _words_of(cause)
    for link in _chain(error, hidden=True):
        if (owner := databases.owner(link)) and (link is error or owner.is_refusal(link)):
            message = message.replace(said := owner.message(link), database_error(said))
    return message


def with_traceback(pipeline: Pipeline, message: str | None, error: BaseException) -> str:
    """`message` is the session's description. The user's exceptions and unforeseen ones get their traceback."""
    if isinstance(error, UserCodeError):
        trace = _trace(error.__cause__ or error, error) if pipeline.redaction else error.user_traceback()
        return f"{message}\n{trace}"
    if message:
        return message
    if pipeline.redaction:
        return f"{type(error).__name__}: {_words_of(error)}\n{_trace(error)}"
    return f"{type(error).__name__}: {error}\n{''.join(traceback.format_exception(error))}"


def comparison(pipeline: Pipeline, source_columns: Collection[str], found: Comparison) -> Comparison:
    """As much of it as the ledger may keep."""
    if not (redaction := pipeline.redaction):
        return found
    counts = found.counts.copy()
    counts[WITHHELD] += len(found.kept)
    return Comparison(counts, [redaction.finding(each, source_columns) for each in found.findings])


def _chain(error: BaseException, *, hidden: bool = False) -> Iterator[BaseException]:
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        yield link
        seen.add(id(link))
        link = link.__cause__ or (None if link.__suppress_context__ and not hidden else link.__context__)


def _words_of(error: BaseException) -> str:
    """Its text, as far as the code that raised it spells that out."""
    lines = [
        linecache.getline(frame.filename, number)
        for frame in traceback.extract_tb(error.__traceback__)
        for number in range(frame.lineno or 0, (frame.end_lineno or frame.lineno or 0) + 1)
    ]
    return withheld(str(error), "".join(lines))


def _trace(error: BaseException, marked: UserCodeError | None = None) -> str:
    parts = []
    for link in _chain(error):
        frames = marked.user_frames() if marked and link is error else link.__traceback__
        where = "".join(traceback.format_tb(frames))
        parts.append(f"Traceback (most recent call last):\n{where}{type(link).__name__}: {_words_of(link)}\n")
    return "\nThat led to:\n\n".join(reversed(parts))

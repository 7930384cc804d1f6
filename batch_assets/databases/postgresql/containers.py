"""Arrays, ranges and records, whose parts must each fit as a value on its own would."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

from batch_assets.databases.conversion import Conversion
from batch_assets.databases.values import Misfits, Values
from batch_assets.values import literals, pairs
from batch_assets.values.codec import Entries
from batch_assets.values.columns import Column, Form, Kind
from batch_assets.values.fitting import wrong
from batch_assets.values.literals import Array, Part, Range
from batch_assets.values.spelling import Spelling

Rebuild: TypeAlias = Callable[[Sequence[Part]], str]
DISCRETE = (Kind.INTEGER, Kind.DATE)


def fit_containers(values: Values, held: list[Any], found: Column | None, column: Column) -> Misfits:
    """Makes each value the text of a container of fitted parts, in place."""
    misfits: Misfits = {}
    taken: dict[int, tuple[list[Any], Rebuild]] = {}
    for index, value in enumerate(held):
        try:
            if value is not None:
                taken[index] = _taken_apart(value, found, column)
        except ValueError as error:
            misfits[index] = str(error)
    origins = found.parts if found and found.form is column.form and len(found.parts) == len(column.parts) else ()
    for number, part in enumerate(column.parts):
        places = [(i, at) for i, (parts, _) in taken.items() for at in range(number, len(parts), len(column.parts))]
        given = [(taken[index][0][at], isinstance(held[index], str)) for index, at in places]
        texts, unfit = _fitted(values, given, origins[number] if origins else None, part)
        for (index, at), text in zip(places, texts, strict=True):
            taken[index][0][at] = text
        misfits |= {places[n][0]: f"holds {str(given[n][0])[:40]!r}, which {why}" for n, why in unfit.items()}
    for index, (parts, rebuild) in taken.items():
        held[index] = rebuild(parts)
    return misfits


def _fitted(
    values: Values, given: Sequence[tuple[Any, bool]], found: Column | None, column: Column
) -> tuple[list[Part], Misfits]:
    """`given` has each part, and whether it was cut from a text."""
    parts = [_part(part, found, column) if is_cut and part is not None else part for part, is_cut in given]
    misfits = Conversion(values, found, column, Spelling()).convert(parts)
    texts = [None if each is None else f"\\x{each.hex()}" if isinstance(each, bytes) else str(each) for each in parts]
    return texts, misfits


def _part(text: str, found: Column | None, column: Column) -> Any:
    if found is not None:
        stays_hex = found.kind is Kind.BYTES and column.kind in (Kind.TEXT, Kind.OTHER)
        return text if stays_hex else pairs.part_value(text, found)
    if column.kind is Kind.BYTES:
        return pairs.part_value(text, column) if "\\" in text else text.encode()
    if column.kind in pairs.DAYS:
        try:
            return Spelling(typed_by_people=True).moment(text)
        except ValueError:
            return text
    return text


def _taken_apart(value: Any, found: Column | None, column: Column) -> tuple[list[Any], Rebuild]:
    """A container's parts in one flat list, and what makes a container of their texts."""
    if column.element and column.kind is Kind.ARRAY:
        delimiter = column.element.delimiter
        if isinstance(value, str):
            array = literals.parse_array(value, found.element.delimiter if found and found.element else delimiter)
        elif isinstance(value, list | tuple):
            array = Array(value)
        else:
            raise wrong(value, column)
        return list(_leaves(array.items)), partial(_array_text, array, delimiter)
    if not isinstance(value, str):
        raise wrong(value, column)
    if column.form is Form.MULTIRANGE:
        return list(literals.split_multirange(value)), lambda ranges: "{" + ",".join(filter(None, ranges)) + "}"
    if column.form is Form.RANGE:
        span = literals.parse_range(value)
        _check_ends(span, found, column)
        return list(span.ends), lambda ends: literals.range_text(Range(span.brackets, ends))
    if len(fields := literals.parse_record(value)) != len(column.parts):
        raise ValueError(f"has {len(fields)} fields, and {column.declared} has {len(column.parts)}")
    return fields, literals.record_text


def _check_ends(span: Range, found: Column | None, column: Column) -> None:
    """Among whole numbers, [1,5] is [1,6), and (1,2) is empty."""
    if found and found.element and column.element and span.brackets:
        is_moved = [end is not None and mark in "(]" for end, mark in zip(span.ends, span.brackets, strict=True)]
        if any(is_moved) and column.element.kind in DISCRETE and found.element.kind not in DISCRETE:
            raise ValueError(f"would get other bounds in {column.declared}")


def _is_dimension(item: Any) -> bool:
    return isinstance(item, list | tuple) and not isinstance(item, Entries)


def _leaves(items: Sequence[Any]) -> Iterator[Any]:
    for item in items:
        yield from _leaves(item) if _is_dimension(item) else [item]


def _array_text(array: Array, delimiter: str, texts: Sequence[Part]) -> str:
    remaining = iter(texts)

    def shaped(items: Sequence[Any]) -> list[Any]:
        return [shaped(item) if _is_dimension(item) else next(remaining) for item in items]

    return literals.array_text(Array(shaped(array.items), array.bounds), delimiter)

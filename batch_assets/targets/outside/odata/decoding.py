"""What a service's JSON means. `verify` reads by this, so it shares nothing with `encoding`."""

import json
import re
from base64 import urlsafe_b64decode
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeAlias

from batch_assets.targets.outside.odata.entity_types import Scalar
from batch_assets.values.columns import Kind

Entity: TypeAlias = dict[str, Any]

V2_DATE = re.compile(r"/Date\((-?\d+)(?:([-+])(\d{1,4}))?\)/")
SECONDS = {"D": 86_400, "H": 3_600, "M": 60, "S": 1}


def document(content: bytes) -> Entity:
    """A response's object, without V2's wrapper. Raises ValueError if there is none."""
    try:
        found = json.loads(content, parse_float=Decimal)
    except (ValueError, RecursionError):
        raise ValueError("its body is no JSON") from None
    if isinstance(found, dict) and found.keys() == {"d"}:
        found = {"results": found["d"]} if isinstance(found["d"], list) else found["d"]
    if not isinstance(found, dict):
        raise ValueError("its body is no JSON object")
    return found


def page(holder: Entity, name: str | None) -> tuple[list[Entity], str | None]:
    """The entities under a name, or else a response's own, and the link to more of them."""
    found: Any = holder.get(name) if name else holder.get("value", holder)
    if isinstance(found, dict):
        found, link = found.get("results"), found.get("__next")
    else:
        link = holder.get(f"{name or ''}@odata.nextLink") or holder.get(f"{name or ''}@nextLink")
    if not isinstance(found, list) or not all(isinstance(each, dict) for each in found):
        raise ValueError("it has no list of entities" + f" under {name}" * bool(name))
    return found, str(link) if link else None


def etag(entity: Entity) -> str | None:
    found = entity.get("@odata.etag") or entity.get("@etag") or entity.get("__metadata", {}).get("etag")
    return str(found) if found else None


def value(given: Any, scalar: Scalar) -> Any:
    """As Python has it, where the JSON is not what a database would print. What cannot be read stays as it is."""
    column = scalar.column
    with suppress(ValueError, OverflowError):
        if not isinstance(given, str):
            return given
        if column.kind is Kind.BYTES:
            return urlsafe_b64decode(given + "==")
        if column.kind is Kind.TIME and (span := span_of(given)) is not None:
            return span
        if column.kind in (Kind.DATE, Kind.DATETIME) and (found := V2_DATE.fullmatch(given)):
            ticks, sign, minutes = found.groups("0")  # with an offset, the ticks are local time
            since = timedelta(milliseconds=int(ticks), minutes=int(minutes) * (1 if sign == "-" else -1))
            moment = datetime(1970, 1, 1) + since
            return moment.replace(tzinfo=UTC) if column.zoned else moment
    return given


def span_of(text: str) -> timedelta | None:
    """Of an ISO 8601 duration in days and less, if a timedelta holds it exactly."""
    if not re.fullmatch(r"-?P(\d+D)?(T(\d+H)?(\d+M)?(\d+(\.\d{1,6}0*)?S)?)?", text):
        return None
    seconds = sum(Decimal(count) * SECONDS[unit] for count, unit in re.findall(r"([\d.]+)(\D)", text))
    return timedelta(microseconds=int(seconds * 10**6)) * (-1 if text.startswith("-") else 1)

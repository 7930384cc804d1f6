"""REASON: a message without what is particular to its row, so that rejects can be grouped by their cause."""

import re

from batch_assets.limits import MAX_MESSAGE_CHARS
from batch_assets.model.messages import Origin

ORIGINS = frozenset(Origin)
# What differs from row to row in the messages that we or a database write.
PARTICULARS = re.compile(
    r"""\.[ ](Key|Failing[ ]row|Partition[ ]key|Token)[ ].*  # PostgreSQL's detail
      | (?P<fix>(decimal=|date_format=|values[ ]that[ ]hold[ ])'[^']*')   # which stays
      | ^.+?:\d+:[ ]                                         # a file and its line
      | (?<!key[ ])(?<!olumn[ ])(?<!\w)'.*?'(?!\w) | (?<=:[ ])".*"   # a value, but not a key's or a column's name
      | (?<=row[ ])\d+ | (?<=line[ ])\d+""",
    re.DOTALL | re.VERBOSE,
)

# How Python shows bytes, and a text that has an apostrophe.
OTHER_QUOTES = re.compile(r"""(?<= )(b'.*'|b?".*"|'(?:[^'\\]|\\[^'])*+\\'(?:[^'\\]|\\.)*+')(?=[ ,])""", re.DOTALL)
# And in a database's alone: other quoted values, and the numbers and dates that are not part of a name or a type.
OF_DATABASES = re.compile(
    r"""(?P<name>(?i:column|constraint|relation|table|index|key|type|view|domain|enum|policy|field)[ ]("[^"]*"|'[^']*')
          | `[^`]*` | \w\([\d, ]+\) | constraint[ ]failed:.*)
      | "[^"]*" | (?<![\w.])-?\d+([-.,:/ T+]\d+)*(?!\w)""",
    re.DOTALL | re.VERBOSE,
)


def reason_of(text: str, origin: str | None) -> str:
    """What the messages of one cause have in common."""
    if origin not in ORIGINS:
        return text
    text = text[:MAX_MESSAGE_CHARS]
    text = OTHER_QUOTES.sub("…", text) if origin == Origin.VALUE else text
    reason = PARTICULARS.sub(lambda found: found["fix"] or "…", text)
    if origin == Origin.DATABASE:
        reason = OF_DATABASES.sub(lambda found: found["name"] or "…", reason)
    return reason.strip("…")

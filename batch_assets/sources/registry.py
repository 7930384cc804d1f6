"""From what a user declared as `source` to the code that reads it. Each kind of source registers itself here."""

from functools import singledispatch

from batch_assets.databases import Databases
from batch_assets.errors import ConfigurationError
from batch_assets.ports.parts import Source


@singledispatch
def bind_source(declared: object, databases: Databases) -> Source:
    raise ConfigurationError(f"`source` takes ba.Table, ba.Files or a subclass of ba.Reader, not {declared!r}.")

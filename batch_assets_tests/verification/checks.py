"""What the tests ask of a verification."""

import batch_assets as ba
from batch_assets_tests.reports.helpers import command


def findings(declared, db, **options):
    """Each difference as (kind, key, column). It must have been possible to tell, and the counts must agree."""
    result = ba.verify(declared, db.url, **options)
    assert result.verified is (not result.examples), result.reason
    rows = {(each.kind, each.key, each.found if each.key is None else None) for each in result.examples}
    for kind, count in result.differences.items():
        assert count >= sum(row[0] == kind for row in rows)
    return sorted(((each.kind, each.key, each.column) for each in result.examples), key=str)


def reason(declared, db, **options):
    result = ba.verify(declared, db.url, **options)
    assert result.verified is None, result
    return result.reason


def report(declared, db, *options):
    return command(db, "report", declared.name, *options, pipelines=[declared])

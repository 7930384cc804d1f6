"""A load that the last release left half done goes on under the same idempotency keys."""

import shutil

import pytest

from batch_assets_tests.release.conftest import ROOT, run_script
from batch_assets_tests.support.service import Reply, Service
from batch_assets_tests.support.tables import numbers

pytestmark = pytest.mark.services


@pytest.mark.parametrize("per", ["row", "chunk"])
def test_todays_code_sends_what_the_release_would_have_sent(release, sqlite, tmp_path, per):
    numbers(sqlite, 6)
    ledger, resumes = sqlite.url.removeprefix("sqlite:///"), []
    with Service(lambda request: Reply(303) if 3 in request.ids else None).start() as service:
        run_script(release, tmp_path, "post_rows.py", sqlite.url, service.url, per)
        unanswered, service.respond = service.requests[-1], lambda request: None
        copy = shutil.copy(ledger, tmp_path / "copy.db")
        for code, url in [(release, f"sqlite:///{copy}"), (ROOT, sqlite.url)]:
            service.requests.clear()
            run_script(code, tmp_path, "post_rows.py", url, service.url, per)
            resumes.append([(request.key, request.content) for request in service.requests])

    assert service.ids == [3, 4, 5, 6]
    assert resumes[1] == resumes[0]
    assert resumes[1][0] == (unanswered.key, unanswered.content)

"""The tests of other modules that meet most of what differs between servers."""
# ruff: noqa: F401

import pytest

from batch_assets_tests.databases.test_staging import test_staging_leaves_a_transaction_open
from batch_assets_tests.databases.test_values import (
    test_every_ordinary_type_arrives_unchanged,
    test_what_would_be_cut_or_rounded_is_rejected,
)
from batch_assets_tests.engine.conftest import through_kills
from batch_assets_tests.engine.test_kills import test_a_kill_at_every_commit_point
from batch_assets_tests.engine.test_takeovers import no_lease, test_another_worker_takes_over_from_a_frozen_one
from batch_assets_tests.ledger.test_versions import (
    test_a_fresh_schema_equals_the_migrated_one,
    test_several_processes_create_and_then_upgrade_at_once,
)
from batch_assets_tests.live.test_backfills import test_beside_a_busy_application
from batch_assets_tests.live.test_locks import application, test_the_application_holds_one_row
from batch_assets_tests.migration.test_documents import (
    test_a_duplicate_of_a_rejected_document_is_not_rejected,
    test_upsert_and_update_replace_the_children,
)
from batch_assets_tests.processors.test_agreement import test_totals_and_a_replay_on_each_path
from batch_assets_tests.reports.test_workbook import test_the_report_has_counts_log_reasons_and_rejects
from batch_assets_tests.sources.test_table_keys import test_a_composite_key, test_a_stamped_table_needs_no_key
from batch_assets_tests.targets.test_table_refusals import test_each_kind_of_refusal_costs_one_row
from batch_assets_tests.targets.test_table_writing import (
    test_a_backfill_changes_the_column_that_selects_its_rows,
    test_any_identifier,
    test_identity_default_and_generated_columns,
    test_upsert_and_update,
)
from batch_assets_tests.verification.test_chains import test_a_chain_of_deltas
from batch_assets_tests.verification.test_damage import test_damage_that_keeps_the_count_and_the_sum
from batch_assets_tests.verification.test_documents import test_each_damage_to_a_document

pytestmark = pytest.mark.services

import pytest

from support.billing import BillingServer


@pytest.fixture
def server():
    provider = BillingServer()
    yield provider
    provider.stop()


@pytest.mark.slow
def test_a_study_goes_through_batches_and_ends_on_its_bill(katas, monkeypatch):
    monkeypatch.setattr("assay.engine.dispatch.batch_queue.QUIET_SECONDS", 0.1)
    katas.project.add_essays(2)
    katas.study(
        task="completion",
        factors="{budget: [1, 2]}",
        controls="{model: small, workflow: draft_and_edit, judge: lab/small}",
        outcomes="[win_rate]",
        min_replicates=2,
    )
    result = katas.assay("advance --yes --batch --json")
    bill = result.json["run"]
    assert bill["cost_usd"] == bill["saved_usd"]["batching"] > 0
    assert bill["saved_usd"]["reuse"] > 0
    assert result.err.splitlines()[-1].endswith("by batching.")

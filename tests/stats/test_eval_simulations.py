"""The benchmark of an eval's statistics, on a smaller grid and with fewer trials."""

import eval_simulations as simulations
import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("section", "trials"),
    [
        (simulations.means, 300),
        (simulations.differences, 200),
        (simulations.gates, 150),
        (simulations.stopping, 50),
        (simulations.corrections, 150),
    ],
)
def test_the_promises_hold_in_simulation(section, trials):
    findings = list(section(trials, full=False))
    assert findings
    assert [str(finding) for finding in findings if not finding.holds] == []


def test_gsm8k_is_decided_in_a_median_of_at_most_100_rows(shared_data):
    assert [finding.holds for finding in simulations.gsm8k(shared_data / "gsm8k", seeds=15)] == [True, True]

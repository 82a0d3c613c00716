import pytest

from assay import Forecast, Job
from assay.errors import UsageError

from support.flows import Ask


class Forecasting(Ask):
    def forecast(self, text):
        return [Forecast(self.model, words_in=1000, words_out=0)]


@pytest.mark.parametrize(("model", "tokens"), [("claude-opus-4-8", 2100), ("claude-opus-4-6", 1350)])
def test_an_estimate_counts_words_with_the_models_own_tokenizer(project, model, tokens, request):
    project.configure(f'[models."{model}"]\nprice = {{ input = 1.0, output = 0 }}')
    plan = request.getfixturevalue("lab").plan([Job(Forecasting(model=model), "text")])
    assert float(plan.estimate_usd) == pytest.approx(tokens / 1e6)


def test_a_limit_below_zero_is_refused_and_does_not_count_from_the_end(lab):
    jobs = [Job(Ask(model="lab/small"), text) for text in "abc"]
    assert lab.plan(jobs, limit=0).held_back == 3
    with pytest.raises(UsageError, match="from 0 up, not -1"):
        lab.plan(jobs, limit=-1)

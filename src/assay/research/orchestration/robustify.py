"""Looking for a version of a claim that survives testing."""

from functools import partial

from assay.research.calls.kinds import kinds
from assay.research.inquiry import Inquiry, Part
from assay.research.orchestration.loop import run_alone, run_wave
from assay.research.orchestration.planning import Dispatch
from assay.research.pages import Page

UNITS_PER_TEST = 3

_ROUNDS = 5
_SOLID = 8


async def robustify(inquiry: Inquiry, claim_id: str) -> None:
    """Restate, test each variant, and go on from the best. One more round tries to strengthen a solid one."""
    claim = inquiry.graph.current(claim_id)
    for number in range(1, _ROUNDS + 1):
        if inquiry.left <= UNITS_PER_TEST:
            return
        solid = number > 1 and (claim.credence or 0) >= _SOLID
        kind = kinds(inquiry.setting.knobs)["scout_c_strengthen" if solid else "scout_c_robustify"]
        known = inquiry.graph.pages
        await run_alone(inquiry, f"restate-{number}", Dispatch(kind, claim.id, 1))
        fresh = [link.from_id for link in inquiry.graph.links_to(claim.id, "variant") if link.from_id not in known]
        tested = fresh[: inquiry.left // UNITS_PER_TEST]
        await inquiry.gather(
            [
                Part(f"test-{number}-{n}", UNITS_PER_TEST, partial(_test, claim_id=one))
                for n, one in enumerate(tested, 1)
            ]
        )
        if solid or not tested:
            return
        claim = max(map(inquiry.graph.current, tested), key=_standing)


async def _test(line: Inquiry, claim_id: str) -> None:
    table = kinds(line.setting.knobs)
    await run_wave(line, claim_id, [Dispatch(table[f"scout_c_how_{side}"], claim_id, 1) for side in ("true", "false")])
    await run_alone(line, "judgement", Dispatch(table["assess"], claim_id, 1))


def _standing(claim: Page) -> tuple[int, int]:
    return claim.credence or 0, claim.robustness or 0

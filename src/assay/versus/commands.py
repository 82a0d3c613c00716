"""The command line that runs a configuration."""

from collections.abc import Iterable

from assay.engine.workflows.configs import Config

Command = tuple[str, ...]

_NEED_NO_FLAG = {"single_shot", "blind"}
_TAKE_LOGPROBS = {"blind", "reflective_judge", "orch_judge"}


def command_for(config: Config, *, judging: bool) -> Command:
    """What follows `assay versus`."""
    words = ["judge" if judging else "complete"]
    if config.workflow not in _NEED_NO_FLAG:
        words += ["--variant" if judging else "--orch", config.reference]
    for knob, value in config.knobs.items():
        words += [f"--{knob}", value] if knob in {"model", "budget"} else ["--workflow-arg", f"{knob}={value}"]
    # The embedded model reads log-probabilities unless it is told not to.
    deciding_model = config.knobs.get("verdict_model", config.model or "")
    if config.workflow in _TAKE_LOGPROBS and deciding_model.startswith("local") and "logprobs" not in config.knobs:
        words.append("--no-logprobs")
    return tuple(words)


def repeated(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]

"""The command line that runs a configuration."""

from assay.engine.configs import Config

Command = tuple[str, ...]

_NEED_NO_FLAG = {"single_shot", "blind"}


def command_for(config: Config, *, judging: bool) -> Command:
    """What follows `assay versus`."""
    words = ["judge" if judging else "complete"]
    if config.workflow not in _NEED_NO_FLAG:
        words += ["--variant" if judging else "--orch", config.reference]
    for knob, value in config.knobs.items():
        words += [f"--{knob}", value] if knob in {"model", "budget"} else ["--workflow-arg", f"{knob}={value}"]
    # The embedded model reads log-probabilities unless it is told not to.
    by_default = (config.model or "").startswith("local") and config.workflow in {"blind", "reflective_judge"}
    return (*words, *["--no-logprobs"] * (by_default and "logprobs" not in config.knobs))

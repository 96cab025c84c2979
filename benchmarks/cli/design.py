"""`bsbandit design`."""

from dataclasses import replace
from typing import Annotated

from bsbandit_env.benchmarks.cli.options import option, with_options
from bsbandit_env.benchmarks.cli.setting import PatientOptions, Setting


@with_options
def command(
    setting: Setting,
    export: PatientOptions,
    target_power: Annotated[float | None, option("Also find the patients that give this power, such as 0.8.")] = None,
) -> None:
    """Try a trial's design: each policy under each truth, with power and type I error against a control."""
    from bsbandit_env.benchmarks.protocols.files import read_design
    from bsbandit_env.benchmarks.protocols.simulator import EPISODES
    from bsbandit_env.benchmarks.trials.run import USUAL_POLICIES, design
    from bsbandit_env.problems.problem import Problem

    if setting.source is None and not setting.from_data:
        raise ValueError("name a problem file with a protocol and truths, or a trial's data with --truth-data")
    episodes = EPISODES if setting.episodes is None else setting.episodes
    export.check(setting, episodes)
    source, typed = setting.load(setting.horizon, whole_trial=True)
    stated = read_design(setting.source).truths if setting.source and typed is None else None
    result = design(
        Problem.load(source),
        lambda problem: setting.guarded(setting.lineup(problem, USUAL_POLICIES)),
        episodes,
        setting.seed,
        truths={"as given": typed} if isinstance(typed, list) else typed or stated,
        protocol=setting.protocol(),
        target_power=target_power,
        own_accrual=setting.rate is None,
        workers=setting.workers,
        scheduler=setting.scheduler,
    )
    line = setting.command_line("design", target_power=target_power, **vars(export))
    try:
        setting.deliver(replace(result, command=line))
    finally:
        export.write(result)

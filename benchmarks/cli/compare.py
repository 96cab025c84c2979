"""`bsbandit compare`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from bsbandit_env.benchmarks.cli.options import option, with_options
from bsbandit_env.benchmarks.cli.setting import ComparisonSetting, PatientOptions


@with_options
def command(
    setting: ComparisonSetting,
    export: PatientOptions,
    agent: Annotated[list[Path] | None, option("Also play the agent saved there; repeatable.", "DIR")] = None,
    sample: Annotated[
        bool, typer.Option("--sample", help="Agents sample their actions instead of acting greedily.")
    ] = False,
    transfer: Annotated[
        bool, typer.Option("--transfer", help="Also play agents that were trained on another problem.")
    ] = False,
) -> None:
    """Compare policies on the same simulated episodes."""
    from bsbandit_env.benchmarks.comparison.effort import default_episodes
    from bsbandit_env.benchmarks.comparison.run import compare
    from bsbandit_env.policies import Agent, Policy
    from bsbandit_env.problems.problem import Problem

    if (sample or transfer) and not agent:
        raise ValueError(f"{'--sample' if sample else '--transfer'} needs --agent")
    export.check(setting, setting.episodes)
    source, truth = setting.load(setting.horizon)
    problem = Problem.load(source)
    if setting.episodes is None:
        setting = replace(setting, episodes=default_episodes(problem, truth, setting.protocol().calibrate))
        export.check(setting, setting.episodes)
    agents: dict[str, Policy] = {
        f"agent {folder}": Agent.load(folder, problem, not sample, transfer=transfer) for folder in agent or ()
    }
    result = compare(problem, setting.policies(problem, agents), truth=truth, exact=True, **setting.options())
    line = setting.command_line("compare", agent=agent, sample=sample, transfer=transfer, **vars(export))
    try:
        setting.deliver(replace(result, command=line))
    finally:
        export.write(result)

"""`bsbandit diagnose`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bsbandit_env.benchmarks.cli.options import with_options
from bsbandit_env.benchmarks.cli.shared import (
    AsJson,
    Horizon,
    Seed,
    announce_compiling,
    heading,
    load_problem,
    print_json,
    print_table,
)
from bsbandit_env.benchmarks.cli.timing import TimingOptions
from bsbandit_env.benchmarks.report.files import PICTURES, require_writable
from bsbandit_env.support.progress import plain

if TYPE_CHECKING:
    from bsbandit_env.benchmarks.rl import Diagnosis


@with_options
def command(
    timing: TimingOptions,
    folder: Annotated[Path, typer.Argument(metavar="AGENT", help="A folder that bsbandit train wrote.")],
    source: Annotated[
        str | None,
        typer.Option("--problem", metavar="FILE", help="Its problem, if made from patients' data; or see --transfer."),
    ] = None,
    horizon: Horizon = None,
    sample: Annotated[
        bool, typer.Option("--sample", help="It samples its actions instead of acting greedily.")
    ] = False,
    transfer: Annotated[
        bool, typer.Option("--transfer", help="Judge it on --problem, though it was trained on another.")
    ] = False,
    episodes: Annotated[int, typer.Option(help="Episodes to judge.")] = 100_000,
    seed: Seed = 0,
    plot: Annotated[Path | None, typer.Option(help="A file for a picture of the errors, pull by pull.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a saved agent's gap, and where it errs."""
    from bsbandit_env.benchmarks.report.formats import records
    from bsbandit_env.benchmarks.report.wording import timing_data
    from bsbandit_env.benchmarks.rl import diagnose, score
    from bsbandit_env.benchmarks.rl.tracks import track_of
    from bsbandit_env.policies import Agent

    require_writable(plot, PICTURES)
    if source is None and (horizon is not None or timing != TimingOptions()):
        raise ValueError("--horizon and the options of timing change --problem; without it the agent's own is played")
    if transfer and source is None:
        raise ValueError("--transfer needs --problem, the problem to judge the agent on")
    announce_compiling()
    given = None if source is None else timing.apply(load_problem(source, horizon))
    agent = Agent.load(folder, given, deterministic=not sample, transfer=transfer)
    problem = agent.problem
    errors = diagnose(problem, agent, episodes, seed)
    gap = score(problem, agent, episodes, seed)
    track = None if agent.shaped is None else track_of(agent)
    if plot:
        errors.plot(plot)
    if as_json:
        tables = {"steps": records(errors.steps), "break_evens": records(errors.break_evens)}
        about = {"timing": timing_data(problem), "greedy": not sample, "trained_on": agent.trained_on, "track": track}
        print_json({**about, **gap.to_dict(), **tables})
        return
    print(heading(problem))
    if agent.trained_on:
        print(f"The agent was trained on another problem ({plain(agent.trained_on)}).")
    print(f"Track: {track or 'not known, since the archive does not say whether rewards were shaped'}.")
    print(f"{'Sampling' if sample else 'Greedy'} agent's gap: {gap}\n")
    _show_steps(errors)
    if len(errors.break_evens):
        print("\nAfter which times of a first pull is the same arm pulled again?")
        _show_break_evens(errors)


def _show_steps(errors: "Diagnosis") -> None:
    rows = []
    for row in errors.steps.itertuples():
        se = "n/a" if math.isnan(row.loss_se) else f"{row.loss_se:.6f}"
        rows.append([row.Index, f"{row.optimal:.2%}", f"{row.loss:.6f}", se])
    print_table(["pull", "optimal decisions", "loss", "se"], rows)


def _staying_times(worst: float, longer_is_better: bool) -> str:
    """The times at least as good as the worst one after which a policy stays."""
    if math.isinf(worst):
        return "all" if (worst < 0) == longer_is_better else "none"
    return f"{worst:.4g} or {'more' if longer_is_better else 'less'}"


def _show_break_evens(errors: "Diagnosis") -> None:
    longer_is_better = errors.problem.study.sign > 0
    rows = []
    for row in errors.break_evens.reset_index().itertuples():
        own = _staying_times(row.policy, longer_is_better)
        rows.append(
            [
                errors.problem.labels[row.arm],
                "censored" if row.censored else "event",
                own if row.monotone else f"{own}, with exceptions",
                _staying_times(row.optimal, longer_is_better),
                f"{row.first:.0%} of episodes",
            ]
        )
    print_table(
        ["first arm", "outcome", "agent", "optimum", "the agent starts with this arm in"], rows, (0, 1, 2, 3, 4)
    )

from pathlib import Path
from typing import Annotated

import typer

from bsbandit_env.benchmarks.cli.shared import AsJson, Seed, announce_compiling, heading, print_json, print_table
from bsbandit_env.benchmarks.report.files import PICTURES, ending


def command(
    folder: Annotated[Path, typer.Argument(metavar="AGENT", help="A folder that bsbandit train wrote.")],
    sample: Annotated[
        bool, typer.Option("--sample", help="It samples its actions instead of acting greedily.")
    ] = False,
    episodes: Annotated[int, typer.Option(help="Episodes to judge.")] = 100_000,
    seed: Seed = 0,
    plot: Annotated[Path | None, typer.Option(help="A file for a picture of the errors, pull by pull.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a saved agent's gap, and where it errs."""
    from bsbandit_env.benchmarks.report.formats import records
    from bsbandit_env.benchmarks.rl import diagnose, score
    from bsbandit_env.policies import Agent

    if plot:
        ending(plot, PICTURES)
    announce_compiling()
    agent = Agent.load(folder, deterministic=not sample)
    problem = agent.problem
    found, total = diagnose(problem, agent, episodes, seed), score(problem, agent, episodes, seed)
    if plot:
        found.plot(plot)
    if as_json:
        tables = {name: records(getattr(found, name)) for name in ("steps", "break_evens")}
        print_json({"greedy": not sample, **total.to_dict(), **tables})
        return
    print(f"{heading(problem)}\n{'Sampling' if sample else 'Greedy'} agent's gap: {total}\n")
    steps = found.steps.itertuples()
    print_table(
        ["pull", "optimal decisions", "loss", "se"],
        ([row.Index, f"{row.optimal:.2%}", f"{row.loss:.6f}", f"{row.loss_se:.6f}"] for row in steps),
    )
    if len(found.break_evens):
        print("\nThe worst first observation after which it stays with the arm:")
        print_table(
            ["arm", "observation", "agent", "optimal", "stays after all better", "pulls it first"],
            (
                [
                    problem.labels[row.arm],
                    "censored" if row.censored else "event",
                    f"{row.policy:.4g}",
                    f"{row.optimal:.4g}",
                    "yes" if row.monotone else "no",
                    f"{row.first:.0%}",
                ]
                for row in found.break_evens.reset_index().itertuples()
            ),
            left=(0, 1),
        )

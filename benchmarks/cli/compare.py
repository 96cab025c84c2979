from typing import Annotated

import typer

from bsbandit_env.benchmarks.cli.shared import (
    AsJson,
    Horizon,
    Seed,
    Source,
    heading,
    load_problem,
    print_json,
    print_table,
)


def command(
    source: Source = "trial",
    policy: Annotated[list[str] | None, typer.Option(help="A policy to play; repeat it for more.")] = None,
    horizon: Horizon = None,
    episodes: Annotated[int, typer.Option(help="Episodes for each policy.")] = 100_000,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Compare policies on common random numbers."""
    from bsbandit_env.benchmarks import compare
    from bsbandit_env.benchmarks.lineup import lineup

    problem = load_problem(source, horizon)
    result = compare(problem, lineup(problem, policy or ()), episodes, seed)
    if as_json:
        print_json({"optimum": result.optimum, "table": result.table.to_dict("index")})
        return
    print(heading(problem))
    print_table(
        ["policy", *result.table], ([name, *(f"{x:.4f}" for x in row)] for name, row in result.table.iterrows())
    )

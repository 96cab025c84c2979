from typing import Annotated, Any

import typer

from bsbandit_env.benchmarks.cli.shared import AsJson, Horizon, Source, heading, load_problem, print_json, print_table


def command(
    source: Source = "trial",
    horizon: Horizon = None,
    tolerance: Annotated[float | None, typer.Option(help="The largest error to accept from a cut or a grid.")] = None,
    max_gb: Annotated[float, typer.Option(help="Refuse work that needs more memory.")] = 4.0,
    max_seconds: Annotated[float, typer.Option(help="Refuse work that needs more time.")] = 300.0,
    as_json: AsJson = False,
) -> None:
    """Find the Bayes-optimal value, the Q-values and the break-evens."""
    from bsbandit_env.policies import solve

    problem = load_problem(source, horizon)
    solution = solve(problem, tolerance=tolerance, max_gb=max_gb, max_seconds=max_seconds)
    data: dict[str, Any] = {"value": solution.value, "error": solution.error, "q": solution.q()}
    if problem.n_arms == 2:
        data["delta"] = solution.delta
    if as_json:
        print_json(data)
        return
    print(heading(problem))
    print(f"optimal value {solution.value:.10g}")
    print_table(["arm", "Q"], zip(problem.labels, (f"{q:.10g}" for q in data["q"]), strict=True))

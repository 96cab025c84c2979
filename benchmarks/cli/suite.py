"""`bsbandit suite`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from bsbandit_env.benchmarks.cli.options import option
from bsbandit_env.benchmarks.cli.setting import Setting
from bsbandit_env.benchmarks.cli.shared import AsJson, announce_compiling, print_json, print_table

_USUAL = ("myopic", "thompson", "bayes-ucb", "knowledge-gradient", "mean-plus-sd", "planner")


def _list_tasks(names: list[str] | None, as_json: bool) -> None:
    from bsbandit_env.benchmarks.tasks.catalogue import tasks_named

    tasks = tasks_named(names)
    header = ["task", "arms", "pulls", "optimum", "tests"]
    rows = [[task.name, task.problem.n_arms, task.problem.horizon, task.known_as, task.tests] for task in tasks]
    if as_json:
        files = [{"file": str(task.path)} for task in tasks]
        print_json([dict(zip(header, row, strict=True)) | file for row, file in zip(rows, files, strict=True)])
        return
    print_table(header, rows, left=(0, 3, 4))
    print(f"\nTheir problem files are in {tasks[0].path.parent}")


def _command_line(**options: Any) -> str:
    words = ["bsbandit", "suite"]
    for key, value in options.items():
        if value is True:
            words.append(f"--{key}")
        elif value is not None and value is not False:
            for one in value if isinstance(value, list) else [value]:
                words += [f"--{key}", str(one)]
    return shlex.join(words)


def command(
    policy: Annotated[
        list[str] | None,
        option("A policy's name, or module:function from a problem to a policy; repeatable.", "NAME"),
    ] = None,
    ppo: Annotated[
        list[str] | None, option("Also train PPO on each task, on this track; repeatable.", "raw|counts|assisted")
    ] = None,
    gru: Annotated[bool, typer.Option("--gru", help="Also train the gru agent on each task (raw track).")] = False,
    steps: Annotated[
        int | None, option("Training steps on each task; by default 200,000 for PPO and 4 million for gru.")
    ] = None,
    seed: Annotated[int | None, option("The training seed; by default 0. The tasks' own seeds are fixed.")] = None,
    task: Annotated[list[str] | None, option("Only this task; repeatable.", "NAME")] = None,
    track: Annotated[
        str | None, option("The track of every --policy, if its training had more help than shows.", "NAME")
    ] = None,
    out: Annotated[
        list[Path] | None, option("Write .html, .csv, .json, .md, .png, .svg or .pdf; repeatable.", "FILE")
    ] = None,
    workers: Annotated[int | None, option("Threads; by default one for each core.")] = None,
    list_tasks: Annotated[bool, typer.Option("--list", help="List the tasks, and score nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Score policies on the benchmark's tasks: 0 is learning nothing, and 1 is the Bayes optimum."""
    from bsbandit_env.benchmarks.tasks.baselines import GRUBaseline, PPOBaseline
    from bsbandit_env.benchmarks.tasks.result import SuiteTable
    from bsbandit_env.benchmarks.tasks.run import suite

    announce_compiling()
    if list_tasks:
        _list_tasks(task, as_json)
        return
    training = {key: value for key, value in {"steps": steps, "seed": seed}.items() if value is not None}
    if training and not (ppo or gru):
        raise ValueError("--steps and --seed are for training; give --ppo or --gru too, or leave them out")
    if track is not None and not policy:
        raise ValueError("--track says what help a --policy had; to train PPO on a track, use --ppo")
    outputs = Setting(out=out, as_json=as_json)
    outputs.check_outputs()
    trainers: list[PPOBaseline | GRUBaseline] = [PPOBaseline(one, **training) for one in ppo or ()]
    if gru:
        trainers.append(GRUBaseline(**training))
    names = dict.fromkeys(policy or (() if trainers else _USUAL))
    results = [suite(name, tasks=task, track=track, workers=workers) for name in names]
    results += [suite(one, tasks=task, workers=workers) for one in dict.fromkeys(trainers)]
    line = _command_line(policy=policy, ppo=ppo, gru=gru, steps=steps, seed=seed, task=task, track=track)
    outputs.deliver(SuiteTable(results, line))

"""`bsbandit advise`."""

from pathlib import Path
from typing import Annotated

import typer

from bsbandit_env.benchmarks.cli.columns import ColumnOptions
from bsbandit_env.benchmarks.cli.options import option, with_options
from bsbandit_env.benchmarks.cli.shared import AsJson, Seed, announce_compiling, print_json
from bsbandit_env.benchmarks.report.files import PICTURES, REPORTS, require_writable


@with_options
def command(
    columns: ColumnOptions,
    file: Annotated[Path, typer.Argument(help="A CSV, Excel, SAS, Stata or Parquet file with a row for each patient.")],
    remaining: Annotated[int | None, option("The patients still to be allocated; by default the design's.")] = None,
    design: Annotated[str | None, option("A problem file: the priors, follow-up and protocol.", "FILE")] = None,
    policy: Annotated[str | None, option("The allocation rule, such as 'thompson(power=0.5)'.", "NAME")] = None,
    cohort: Annotated[int | None, option("List the arms of this many next patients.")] = None,
    control: Annotated[str | None, option("The arm that the others are compared with.", "LABEL")] = None,
    strata: Annotated[str | None, option("The column of the stratum; each gets its own allocation.", "COL")] = None,
    follow_up: Annotated[float | None, option("The time at which means are restricted.")] = None,
    better: Annotated[str | None, option("Which times are better; by default longer.", "longer|shorter")] = None,
    sample_size: Annotated[float | None, option("How many patients each arm's prior is worth; about one.")] = None,
    median: Annotated[float | None, option("The median of an exponential prior, in place of the default one.")] = None,
    dropout_rate: Annotated[float | None, option("New patients' drop-outs for each unit of time at risk.")] = None,
    plot: Annotated[Path | None, option("Draw the curves in this .png, .svg or .pdf file.")] = None,
    out: Annotated[list[Path] | None, option("Save a report: .html, .md, .csv or .json; repeatable.")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """From a trial's data so far, allocate the next patients and say what the protocol says."""
    from bsbandit_env.benchmarks import advise

    reports = out or []
    require_writable(plot, PICTURES, inputs=[file, design])
    for k, path in enumerate(reports):
        require_writable(path, REPORTS, inputs=[file, design, plot, *reports[:k]])
    announce_compiling()
    advice = advise(
        columns.read(file, strata),
        remaining=remaining,
        design=design,
        policy=policy,
        cohort=cohort,
        control=control,
        follow_up=follow_up,
        better=better and better.strip().lower(),
        sample_size=sample_size,
        median=median,
        dropout_rate=dropout_rate,
        seed=seed,
    )
    if as_json:
        print_json(advice.to_dict())
    else:
        print(advice)
    for path in filter(None, [plot, *reports]):
        advice.save(path)

"""The options that `compare`, `sweep` and `design` share, and the problem, policies and truth that they name."""

import re
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bsbandit_env.benchmarks.cli.columns import ColumnOptions
from bsbandit_env.benchmarks.cli.laws import read_truth
from bsbandit_env.benchmarks.cli.options import option
from bsbandit_env.benchmarks.cli.shared import AsJson, Horizon, Seed, announce_compiling, print_json
from bsbandit_env.benchmarks.cli.timing import TimingOptions
from bsbandit_env.benchmarks.report.files import REPORTS, ending, require_writable
from bsbandit_env.support.progress import console, plain

if TYPE_CHECKING:
    from bsbandit_env.benchmarks.protocols.protocol import Protocol
    from bsbandit_env.benchmarks.report.formats import Reportable
    from bsbandit_env.policies import Policy
    from bsbandit_env.problems.problem import Problem, ProblemLike

_UNREPEATED = ("source", "as_json", "workers", "scheduler")  # the numbers do not depend on the last three
_OUR_CSV = re.compile(rb"(\w+,)?policy,(payoff|episode|power|task),|\Z")


@dataclass(frozen=True)
class Setting(TimingOptions, ColumnOptions):
    """What the command line says of the problem, the policies, the truth and the outputs."""

    source: Annotated[
        str | None,
        typer.Argument(metavar="[PROBLEM]", help="A scenario's name or a TOML file. Comparisons default to trial."),
    ] = None
    policy: Annotated[list[str] | None, option("A policy's name, or module:Class; repeatable.", "NAME")] = None
    horizon: Horizon = None
    episodes: Annotated[
        int | None, option("For each policy. By default 10,000 in a design; else 100,000, or fewer if slow.")
    ] = None
    seed: Seed = 0
    out: Annotated[
        list[Path] | None, option("Write .html, .csv, .json, .md, .png, .svg or .pdf; repeatable.", "FILE")
    ] = None
    as_json: AsJson = False
    truth: Annotated[
        list[str] | None,
        option(
            "A fixed true arm, as 'geom(0.3)', 'expon(median=6)' or 0.3; one for each arm. "
            "'100: LAW, LAW' replaces them after 100 patients.",
            "LAW",
        ),
    ] = None
    control: Annotated[str | None, option("The control arm's label or number; by default the first.", "ARM")] = None
    alpha: Annotated[float | None, option("The one-sided type I error against control; by default 0.025.")] = None
    no_calibrate: Annotated[bool, typer.Option("--no-calibrate", help="Take the large-sample bounds as they are.")] = (
        False
    )
    burn_in: Annotated[int, option("Randomise this many first pulls equally, under every policy.")] = 0
    floor: Annotated[float, option("Give each arm at least this chance, under every policy.")] = 0.0
    workers: Annotated[int | None, option("Threads; by default one for each core.")] = None
    scheduler: Annotated[str | None, option("Run on the Dask cluster there.", "ADDRESS")] = None
    follow_up: Annotated[float | None, option("Another end of follow-up.")] = None
    better: Annotated[str | None, option("Which times are better.", "longer|shorter")] = None
    prior_data: Annotated[Path | None, option("A trial's CSV file, which the priors learn from.", "FILE")] = None
    truth_data: Annotated[Path | None, option("A trial's CSV file, whose curves are the true arms.", "FILE")] = None

    @property
    def from_data(self) -> bool:
        """Whether a data file makes the problem."""
        return self.source is None and bool(self.prior_data or self.truth_data)

    def check_outputs(self, *more: Path | None) -> None:
        """Refuse, before any work, a file that cannot be written, or that may hold the user's data."""
        taken = [self.prior_data, self.truth_data]
        for path in filter(None, [*(self.out or ()), *more]):
            require_writable(path, REPORTS, inputs=taken)
            if path.suffix.lower() == ".csv" and path.is_file():
                with path.open("rb") as file:
                    start = file.read(64)
                if not _OUR_CSV.match(start):
                    raise ValueError(f"{path} holds something other than results, perhaps data; write to another file")
            taken.append(path)

    def _typed_truth(self) -> list[Any] | dict[int, list[Any]] | None:
        if self.truth and self.truth_data:
            raise ValueError("--truth and --truth-data both give the true arms; keep one")
        return read_truth(self.truth) if self.truth else None

    def load(
        self, horizon: int | None, default_rate: float | None = None, whole_trial: bool = False
    ) -> tuple["ProblemLike", Any]:
        """The problem (an unchanged scenario stays a name, so that it keeps its rule for discounts) and the truth.

        Args:
            horizon: Another number of patients.
            default_rate: The rate of accrual, if neither the problem nor the options give one.
            whole_trial: Whether a problem that is made from the truth's data has as many patients, by default.
        """
        from bsbandit_env.problems.problem import Problem

        announce_compiling()
        typed_truth = self._typed_truth()
        past = self.read(self.prior_data) if self.prior_data else None
        real = self.read(self.truth_data) if self.truth_data else None
        data = past or real
        better = self.better and self.better.strip().lower()
        if not data and self.columns.keys() - {"unit"}:
            raise ValueError("the columns of a data file are named, but no file is; add --prior-data or --truth-data")
        if data and self.from_data:
            if horizon is None and real and whole_trial:
                horizon = real.outcomes.arms.size
            if horizon is None:
                raise ValueError("say how many patients are to be allocated, with --horizon")
            problem = data.problem(horizon, self.follow_up, better=better or "longer", as_prior=data is past)
            return self.apply(problem, default_rate), real or typed_truth

        source = self.source or "trial"
        problem = Problem.load(source, horizon)
        # Beside a problem that has a unit, --unit is that of the data, which are converted.
        timing = replace(self, unit=None) if data and problem.unit else self
        changes = timing.timing_changes(problem, default_rate)
        if self.follow_up is not None:
            changes["follow_up"] = self.follow_up
        if better is not None:
            changes["better"] = better
        if not (data or changes or horizon is not None):
            return source, typed_truth
        if changes:
            problem = problem.replace(name=problem.name, **changes)
        return (past.update(problem) if past else problem), real or typed_truth

    def protocol(self) -> "Protocol":
        """The problem file's protocol or the default one, with the options that were given in place of its own."""
        from bsbandit_env.benchmarks.protocols.files import protocol_for

        calibrate = False if self.no_calibrate else None
        return protocol_for(self.source or {}, None, control=self.control, alpha=self.alpha, calibrate=calibrate)

    def lineup(self, problem: "Problem", usual: Sequence[str] = ()) -> "dict[str, Policy]":
        """The policies that were named, or else the usual ones."""
        from bsbandit_env.benchmarks.protocols.plan import control_of
        from bsbandit_env.policies.registry import lineup

        control = control_of(problem, self.protocol().control, "--control" if self.control else "protocol.control")
        return lineup(problem, self.policy or usual, control=control)

    def guarded(self, policies: "dict[str, Policy]") -> "dict[str, Policy]":
        """The policies with any burn-in and floor, which equal randomisation meets as it is."""
        from bsbandit_env.benchmarks.comparison.run import same_rule
        from bsbandit_env.policies import EqualRandomisation, Guarded

        if not (self.burn_in or self.floor):
            return policies
        return {
            name: policy
            if same_rule(policy, EqualRandomisation(policy.problem))
            else Guarded(policy, self.burn_in, self.floor)
            for name, policy in policies.items()
        }

    def command_line(self, name: str, **more: Any) -> str:
        """The command that repeats the run. `more` holds the command's own options."""
        given = {
            field.name: getattr(self, field.name)
            for field in sorted(fields(self), key=lambda field: bool(field.kw_only))
            if field.name not in _UNREPEATED and (getattr(self, field.name) != field.default or field.name == "seed")
        }
        words = ["bsbandit", name]
        if self.source:
            words.append(self.source)
        for key, value in (given | more).items():
            flag = f"--{key.replace('_', '-')}"
            for one in value if isinstance(value, list) else [value]:
                if one is True:
                    words.append(flag)
                elif one is not None and one is not False:
                    words += [flag, str(one)]
        return shlex.join(words)

    def deliver(self, result: "Reportable") -> None:
        """Print the result and write its files. Each is tried, whichever others fail."""

        def write(path: Path) -> None:
            result.save(path)
            console().print(f"Wrote {plain(path)}")

        with ExitStack() as afterwards:
            for path in reversed(self.out or ()):
                afterwards.callback(write, path)
            if self.as_json:
                print_json(result.to_dict())
            else:
                print(result, flush=True)


@dataclass(frozen=True)
class ComparisonSetting(Setting):
    """The setting of `compare` and `sweep`."""

    no_gaps: Annotated[bool, typer.Option("--no-gaps", help="Neither solve the problem nor bound it for gaps.")] = False

    def policies(self, problem: "Problem", more: "dict[str, Policy] | None" = None) -> "dict[str, Policy]":
        """Those named and `more`, with any burn-in and floor. Under a truth, equal randomisation is among them."""
        from bsbandit_env.benchmarks.comparison.run import same_rule
        from bsbandit_env.policies import EqualRandomisation

        chosen = self.lineup(problem) | (more or {})
        equal = EqualRandomisation(problem)
        if (self.truth or self.truth_data) and not any(same_rule(policy, equal) for policy in chosen.values()):
            chosen["equal-randomisation"] = equal
        return self.guarded(chosen)

    def options(self) -> dict[str, Any]:
        """Those that go straight to `compare`."""
        names = ("episodes", "seed", "workers", "scheduler")
        return {name: getattr(self, name) for name in names} | {"gaps": not self.no_gaps, "protocol": self.protocol()}


@dataclass(frozen=True)
class PatientOptions:
    """Where to write the simulated patients."""

    patients: Annotated[Path | None, option("Write a row for each simulated patient to this .csv.", "FILE")] = None
    patient_episodes: Annotated[int | None, option("The episodes in that file; by default 100.")] = None

    def check(self, setting: Setting, episodes: int | None) -> None:
        """Refuse, before any work, these options or any other output, given the episodes if they are known yet."""
        from bsbandit_env.support.arrays import whole

        if self.patient_episodes is not None:
            if not self.patients:
                raise ValueError("--patient-episodes needs --patients")
            whole("--patient-episodes", self.patient_episodes, 1, episodes)
        if self.patients:
            ending(self.patients, (".csv",))
        setting.check_outputs(self.patients)

    def write(self, result: Any) -> None:
        """Write the result's patients, if they were asked for."""
        if self.patients:
            result.save_patients(self.patients, self.patient_episodes)
            console().print(f"Wrote {plain(self.patients)}")

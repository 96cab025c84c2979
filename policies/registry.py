"""Policies by name, for the command line and for reports."""

import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from bsbandit_env import policies
from bsbandit_env.policies.base import Policy
from bsbandit_env.policies.names import Call, parse_call, parse_value
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.limits import TooLargeError

_NOT_IN_NAMES = ("seed", "pending")


@dataclass(frozen=True)
class _Wrapped:
    """A rule inside a wrapper, under one name. Its parameters are the rule's."""

    wrapper: Callable[[Policy], Policy]
    rule: Callable[..., Policy]

    def __call__(self, problem: Problem, /, *arguments: Any, **keywords: Any) -> Policy:
        return self.wrapper(self.rule(problem, *arguments, **keywords))

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.rule)


def _thall_wathen(problem: Problem) -> Policy:
    return policies.ThompsonSampling(problem, "n/2N")


def _thompson_ignoring_changes(problem: Problem) -> Policy:
    return policies.DiscountedThompson(problem, 1.0)


@dataclass(frozen=True)
class _IgnoringContexts(_Wrapped):
    """The same, for a rule that is built for the problem without its contexts."""

    wrapper: Callable[..., Policy]

    def __call__(self, problem: Problem, /, *arguments: Any, **keywords: Any) -> Policy:
        return self.wrapper(self.rule(problem.replace(contexts=None), *arguments, **keywords), problem)


def _stay_as_printed(problem: Problem) -> Policy:
    return policies.StayWithWinner(problem, as_printed=True)


#: What builds each named policy, from the problem and the parameters in its name.
POLICIES: dict[str, Callable[..., Policy]] = {
    "optimal": policies.Optimal,
    "switch-on-loser": policies.SwitchOnLoser,
    "stay-with-winner": policies.StayWithWinner,
    "stay-as-printed": _stay_as_printed,
    "planner": policies.Planner,
    "myopic": policies.Myopic,
    "thompson": policies.ThompsonSampling,
    "thall-wathen": _thall_wathen,
    "permuted-blocks": policies.PermutedBlocks,
    "biased-coin": policies.BiasedCoin,
    "epsilon-greedy": policies.EpsilonGreedy,
    "equal-randomisation": policies.EqualRandomisation,
    "epsilon-first": policies.EpsilonFirst,
    "epsilon-decreasing": policies.EpsilonDecreasing,
    "vdbe": policies.VDBE,
    "mean-plus-sd": policies.MeanPlusSD,
    "bayes-ucb": policies.BayesUCB,
    "knowledge-gradient": policies.KnowledgeGradient,
    "gittins": policies.Gittins,
    "sliding-window-thompson": policies.SlidingWindowThompson,
    "discounted-thompson": policies.DiscountedThompson,
    "thompson-ignoring-changes": _thompson_ignoring_changes,
    "myopic-ignoring-censoring": _Wrapped(policies.IgnoringCensoring, policies.Myopic),
    "thompson-ignoring-censoring": _Wrapped(policies.IgnoringCensoring, policies.ThompsonSampling),
    "myopic-ignoring-contexts": _IgnoringContexts(policies.IgnoringContexts, policies.Myopic),
    "thompson-ignoring-contexts": _IgnoringContexts(policies.IgnoringContexts, policies.ThompsonSampling),
    "planner-ignoring-contexts": _IgnoringContexts(policies.IgnoringContexts, policies.Planner),
    "myopic-waiting": _Wrapped(policies.WaitingForOutcomes, policies.Myopic),
    "thompson-waiting": _Wrapped(policies.WaitingForOutcomes, policies.ThompsonSampling),
    "planner-waiting": _Wrapped(policies.WaitingForOutcomes, policies.Planner),
}

#: Likewise, from another policy and the parameters.
WRAPPERS: dict[str, Callable[..., Policy]] = {
    "control-share": policies.ControlShare,
    "forward-looking": policies.ForwardLooking,
    "guarded": policies.Guarded,
    "ignoring-censoring": policies.IgnoringCensoring,
    "waiting": policies.WaitingForOutcomes,
}


def _import_from_here(name: str) -> ModuleType:
    """A module from the current folder, which an installed command does not search, or else an installed one."""
    here = str(Path.cwd())
    sys.path.insert(0, here)
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise ValueError(f"there is no module {error.name!r} in {here} or among the installed packages") from None
    finally:
        # Last, the folder shadows no library that is imported later, and worker processes still find the module.
        sys.path.remove(here)
        if here not in sys.path:
            sys.path.append(here)


def _users_policy(call: Call, problem: Problem) -> Policy:
    name = call.head
    path, _, attribute = map(str.strip, name.rpartition(":"))
    parts = re.split(r"[./\\]", path.removesuffix(".py").removeprefix("./"))
    if not all(parts):
        raise ValueError(f"policy {name!r} names no module in or below the current folder; write it as module:Class")
    build = getattr(_import_from_here(".".join(parts)), attribute, None)
    if not callable(build):
        raise ValueError(f"the module {path!r} has no class {attribute!r}")
    other_class = isinstance(build, type) and not issubclass(build, Policy)
    policy = None if other_class else _called(call, build, problem)
    if not isinstance(policy, Policy):
        raise ValueError(f"{name} is not a policy; subclass bsbandit_env.policies.Policy")
    return policy


def _called(call: Call, build: Callable[..., object], problem: Problem) -> object:
    """`build(problem, ...)`. A fault in the user's own code keeps its traceback; naming the wrong thing does not."""
    name = call.head
    arguments = [parse_value(text) for text in call.positional]
    keywords = {keyword: parse_value(text) for keyword, text in call.keywords.items()}
    advice = "name a subclass of Policy, or a function that makes one from the problem, with any parameters in brackets"
    try:
        inspect.signature(build).bind(problem, *arguments, **keywords)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} cannot be called with a problem ({error}); {advice}") from None
    try:
        return build(problem, *arguments, **keywords)
    except (TypeError, AttributeError) as error:
        if _is_standard(build):
            raise ValueError(f"{name} does not take a problem ({error}); {advice}") from None
        raise


def _is_standard(function: object) -> bool:
    """Whether a function is one of Python's own."""
    module = getattr(function, "__module__", None) or ""
    return inspect.isbuiltin(function) or module.partition(".")[0] in sys.stdlib_module_names


def _parameters(call: Call, build: Callable[..., Policy], given: Mapping[str, Any]) -> dict[str, Any]:
    """The values that a name, or else the caller, gives to the parameters of one of our policies, after its first."""
    defaults = {name: one.default for name, one in list(inspect.signature(build).parameters.items())[1:]}
    from_caller = {keyword: value for keyword, value in given.items() if keyword in defaults and value is not None}
    for keyword in _NOT_IN_NAMES:
        defaults.pop(keyword, None)
    takes = f"{call.head} takes {', '.join(defaults) or 'none'}"
    if len(call.positional) > len(defaults):
        raise ValueError(f"{call.positional[len(defaults)]!r} is one parameter too many; {takes}")
    texts = dict(zip(defaults, call.positional, strict=False))
    for keyword, text in call.keywords.items():
        if keyword not in defaults:
            raise ValueError(f"there is no parameter {keyword!r}; {takes}")
        if keyword in texts:
            raise ValueError(f"{keyword} is given twice")
        texts[keyword] = text
    values = {keyword: parse_value(text) for keyword, text in texts.items()}
    for keyword, value in values.items():
        if isinstance(defaults[keyword], bool) and not isinstance(value, bool):
            raise ValueError(f"{keyword} is {value!r:.80}; use true or false")
    return from_caller | values


def _build(call: Call, problem: Problem, given: Mapping[str, Any]) -> Policy:
    if ":" in call.head:
        return _users_policy(call, problem)
    head = call.head.lower().replace("_", "-").replace("randomization", "randomisation")
    if head in POLICIES:
        return POLICIES[head](problem, **_parameters(call, POLICIES[head], given))
    if head not in WRAPPERS:
        guess = "".join(f" (did you mean {name}?)" for name in get_close_matches(head, [*POLICIES, *WRAPPERS], 1, 0.8))
        raise ValueError(
            f"there is no policy {call.head!r}{guess}; use one of {', '.join(POLICIES)}; one of those inside "
            f"{', '.join(f'{wrapper}(...)' for wrapper in WRAPPERS)}; or your own as module:Class"
        )
    inner = call.positional.pop(0) if call.positional else call.keywords.pop("policy", None)
    if inner is None:
        raise ValueError(f"{head} goes around another policy; name that first, as in {head}(thompson)")
    parameters = _parameters(call, WRAPPERS[head], given)
    return WRAPPERS[head](_build(parse_call(inner), problem, given), **parameters)


def make_policy(name: str, problem: Problem, *, control: int | None = None, pending: Any = None) -> Policy:
    """A policy by its name.

    Args:
        name: One of `POLICIES`, one of `WRAPPERS` around another name, or a user's own as `module:Class`, where a
            function of the problem may stand for the class. Parameters go in brackets.
        problem: The problem that it is to play.
        control: The control arm, for a policy that has one and whose name does not say which.
        pending: The patients in the priors who are still followed, for a policy that takes them as `Planner` does.

    Returns:
        A new policy.

    Raises:
        ValueError: If the name is unknown, names something that is no policy, or has a bad parameter.
        TooLargeError: If the policy needs the exact solution of a problem that is too large.

    Example:
        >>> policy = make_policy("guarded(thompson(power=0.5), burn_in=4)", Problem.named("trial"))
        >>> policy.burn_in, policy.policy.power
        (4, 0.5)
    """
    try:
        return _build(parse_call(name), problem, {"control": control, "pending": pending})
    except ValueError as error:
        if "(" in name and type(error) is ValueError:
            error.args = (f"in the policy {name!r:.200}: {error}",)
        raise


def lineup(problem: Problem, names: Iterable[str] = (), *, control: int | None = None) -> dict[str, Policy]:
    """Several policies, by name.

    Args:
        problem: The problem that they are to play.
        names: As `make_policy` takes them. With none, the usual policies that suit the problem.
        control: As for `make_policy`.

    Returns:
        Each policy, under its name as it was given.
    """
    names = list(names)
    if names:
        return {name: make_policy(name, problem, control=control) for name in names}
    optimal = ["switch-on-loser", "stay-with-winner", "stay-as-printed"] if problem.n_arms == 2 else ["optimal"]
    if problem.contexts is not None:
        optimal = ["optimal"]
    try:
        exact = lineup(problem, optimal)
    except TooLargeError:
        exact = {}
    forgetting = ["sliding-window-thompson", "discounted-thompson", "thompson-ignoring-changes"]
    usual = ["planner", "myopic", "thompson", "epsilon-greedy"]
    if problem.contexts is not None:
        usual += ["planner-ignoring-contexts", "thompson-ignoring-contexts"]
    return exact | lineup(problem, usual + forgetting if problem.change else usual)

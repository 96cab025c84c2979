import sys

import pytest

from bsbandit_env import Problem
from bsbandit_env.benchmarks import evaluate
from bsbandit_env.policies import BayesUCB, EqualRandomisation, WaitingForOutcomes
from bsbandit_env.policies.registry import make_policy

OWN = """
from bsbandit_env.policies import EpsilonGreedy, Policy, best

class Greedy(Policy):
    def probabilities(self, beliefs):
        return best(beliefs.mean)

def tuned(problem):
    return EpsilonGreedy(problem, 0.0)

class Other:
    pass
"""


@pytest.fixture
def problem(tmp_path, monkeypatch):
    (tmp_path / "rules").mkdir()
    for path in ("own_rule.py", "rules/inner.py"):
        (tmp_path / path).write_text(OWN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    yield Problem.named("trial", 5)
    for name in ("own_rule", "rules", "rules.inner"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "name", ["own_rule:Greedy", "own_rule:tuned", "./own_rule.py:Greedy", "rules.inner:Greedy", "rules/inner.py:Greedy"]
)
def test_a_users_policy_is_found_in_the_current_folder(problem, name):
    assert evaluate(problem, make_policy(name, problem)).value == pytest.approx(13.414467611882)


def test_names_may_be_spelled_in_the_usual_ways(problem):
    assert isinstance(make_policy(" Bayes_UCB", problem), BayesUCB)
    assert isinstance(make_policy("equal-randomization", problem), EqualRandomisation)


@pytest.mark.parametrize("name", ["myopic", "thompson", "planner"])
def test_a_policy_that_waits_has_a_name(name):
    problem = Problem.named("staggered", 3)
    waiting = make_policy(f"{name}-waiting", problem)
    assert (type(waiting), type(waiting.policy)) == (WaitingForOutcomes, type(make_policy(name, problem)))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("greedy", "no policy 'greedy'; use one of .*myopic.*module:Class"),
        ("absent:Greedy", "no module 'absent'"),
        ("own_rule:Absent", "no class 'Absent'"),
        ("own_rule:Other", "is not a policy"),
        ("os:getcwd", "cannot be called with a problem"),
        ("math:sqrt", "does not take a problem"),
        ("os.path:basename", "does not take a problem"),
        ("bsbandit_env.policies:Agent", "missing a required argument"),
        (":Greedy", "module:Class"),
        ("../own_rule.py:Greedy", "below the current folder"),
    ],
)
def test_a_bad_name_is_explained(problem, name, message):
    with pytest.raises(ValueError, match=message):
        make_policy(name, problem)


@pytest.mark.parametrize(
    "name",
    [
        "permuted-blocks(ratio=[2, 1], block=9)",
        "Permuted_Blocks ( [4,2] , 9, ) ",
        "permuted-blocks(Block = 9, ratio = 2:1)",
    ],
)
def test_parameters_may_be_written_in_the_usual_ways(problem, name):
    policy = make_policy(name, problem)
    assert (policy.ratio, policy.block) == ([2, 1], 9)


def test_wrappers_nest_around_any_name(problem):
    labelled = problem.replace(labels=["new (a, b)", "placebo"])
    name = "guarded(control-share(thompson-waiting(power=n/2N), share=1/3, control='new (a, b)'), burn-in=2)"
    guarded, shared, _, thompson = make_policy(name, labelled, control=1).layers()
    assert (guarded.burn_in, shared.share, shared.control, thompson.power) == (2, 1 / 3, 0, "n/2N")
    assert make_policy("control-share(myopic, control=placebo)", labelled).control == 1
    assert make_policy("waiting(policy=control-share(myopic))", labelled, control=1).policy.control == 1
    assert make_policy("guarded(own_rule:EpsilonGreedy(epsilon=0.3))", problem).policy.epsilon == 0.3


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("thompson(pow=0.5)", "no parameter 'pow'; thompson takes power"),
        ("myopic(epsilon=1)", "myopic takes none"),
        ("thompson(0.5, 2)", "'2' is one parameter too many"),
        ("thompson(0.5, power=1)", "power is given twice"),
        ("thompson(power=1, power=1)", "power is given twice"),
        ("thompson(power=-1)", "power is -1"),
        ("thompson(power=)", "power is ''"),
        ("thompson(power=true)", "power is True"),
        ("thompson(power=0,5)", "'5' has no name, though it follows power="),
        ("thompson(power=__import__('os').getcwd())", 'power is "__import__'),
        ("thompson(power=0.5", "a closing '\\)' is missing"),
        ("thompson(power=0.5))", "closes nothing"),
        ("thompson(power=0.5) x", "text after the closing"),
        ("thompson(,)", "nothing before a comma"),
        ("epsilon-greedy(1/0)", "epsilon is '1/0'"),
        ("gittins(discount=[1])", "discount is"),
        ("stay-with-winner(as_printed=no)", "as_printed is 'no'; use true or false"),
        ("permuted-blocks(ratio=[1, 1, 1])", "ratio is .* each of the 2 arms"),
        ("permuted-blocks(ratio=[1.5, 1])", r"ratio\[0\] is 1.5"),
        ("permuted-blocks(ratio=[2, 1], block=4)", "block is 4.*multiple of 3"),
        ("biased-coin(target=best)", "target is 'best'"),
        ("biased-coin(gamma=-1)", "gamma is -1"),
        ("guarded", r"as in guarded\(thompson\)"),
        ("guarded(greedy)", "no policy 'greedy'"),
        ("thomson", "did you mean thompson"),
        ("control-share(myopic, share=1)", "share is 1"),
        ("control-share(myopic, control=placebo)", "control is 'placebo'"),
        pytest.param("guarded(" * 500 + "myopic" + ")" * 500, "more than 20 deep", id="deep"),
        ("own_rule:Greedy(power=1)", "unexpected keyword argument 'power'"),
    ],
)
def test_a_bad_parameter_is_named(problem, name, message):
    with pytest.raises(ValueError, match=message):
        make_policy(name, problem)

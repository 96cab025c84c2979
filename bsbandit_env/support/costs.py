"""Estimates of how long work takes, in seconds on two cores.

They were fitted once and never time anything, so that each machine refuses the same problems and a seed gives the same
result everywhere. Expect them to be right within a factor of about 3.
"""

_NANOSECOND = 1e-9

#: What Python spends on a layer of the solver's lattice, or on one pattern of awaited patients in it.
LAYER_SECONDS = 3e-5


def storing_seconds(values: float) -> float:
    """To write this many values to fresh memory."""
    return 2 * _NANOSECOND * values


def independent_sweep_seconds(beliefs: float, arm_beliefs: float, widths: list[int]) -> float:
    """Backward induction on independent arms with these numbers of outcomes, each arm's own beliefs being tabulated."""
    arms = len(widths)
    return _NANOSECOND * (beliefs * (0.08 * sum(widths) + 1.5 * (arms - 2)) + 6 * arms * arm_beliefs * max(widths))


def joint_sweep_seconds(beliefs: float, rows: float, likelihoods: float, points: int, arms: int) -> float:
    """Backward induction under a joint prior, whose beliefs lie in `rows` that share a table of `likelihoods`."""
    return _NANOSECOND * (5 * likelihoods + (points + 2) * arms * (3 * rows + 0.08 * beliefs))


def joint_posterior_seconds(points: int, arms: int) -> float:
    """One posterior or forecast under a joint prior."""
    return _NANOSECOND * points * (5 + 3 * arms)


def mixture_posterior_seconds(components: int, outcomes: int) -> float:
    """One posterior under a mixture whose arms have so many outcomes in all."""
    return _NANOSECOND * components * (40 + 8 * outcomes)


def staggered_sweep_seconds(states: float, terms: float, patterns: float, components: int, arms: int) -> float:
    """Backward induction under accrual: choosing an arm in each of `states`, and `terms` to advance the patients."""
    return _NANOSECOND * (states * (arms + 1) * (2 + components) + 2 * terms) + LAYER_SECONDS * patterns


def evaluation_seconds(beliefs: float, before_last: float, outcomes: int) -> float:
    """To ask a policy at so many beliefs, and to follow every outcome from those `before_last` pull."""
    return _NANOSECOND * (beliefs * (60 + 4 * outcomes) + before_last * 15 * outcomes)


# The pieces of a simulation and of an upper bound, each on one core.

#: What Python adds to each pull of a batch of episodes, whatever its size.
BATCH_PULL_SECONDS = 1.5e-4


def grid_means_seconds(row_bytes: int) -> float:
    """One draw of every arm's mean payoff on a grid."""
    return _NANOSECOND * 2 * row_bytes


def path_means_seconds(arms: int, posterior_seconds: float) -> float:
    """The same in continuous time, where a path passes all that the posterior does, and its jumps."""
    return arms * (20_000 * _NANOSECOND + 8 * posterior_seconds)


def integrating_seconds(steps: float) -> float:
    """The moments of a continuous arm, over so many intervals and observations."""
    return _NANOSECOND * 40 * steps


def grid_decision_seconds(outcomes: int, arms: int, window: int = 0) -> float:
    """One choice of the planner's and the pull that follows, with up to `window` patients pending."""
    return _NANOSECOND * (150 * arms + 8 * outcomes + 30 * window)


def coarse_decision_seconds(arms: int, window: int) -> float:
    """The same in continuous time, beside the posterior's own cost."""
    return _NANOSECOND * (1500 * arms + 30 * window)


def luck_seconds(outcomes: int, arms: int) -> float:
    """One outcome of every arm, and its luck."""
    return _NANOSECOND * (400 * arms + 12 * outcomes)


def best_path_seconds(pulls: int) -> float:
    """The prophet's search with two arms."""
    return _NANOSECOND * 3 * pulls**2


def best_counts_seconds(arms: int, pulls: int) -> float:
    """The prophet's search under equal discounts."""
    return _NANOSECOND * 0.2 * (arms - 2) * pulls**2


def best_envelope_seconds(arms: int, pulls: int) -> float:
    """The bound on the prophet's pay in any other case."""
    return _NANOSECOND * arms * (20_000 + 50 * pulls)


def delayed_path_seconds(outcomes: int, pulls: int) -> float:
    """Under accrual, the posteriors at every pair of two arms' counts, and the prophet's search through them."""
    return pulls * luck_seconds(outcomes, 2) + _NANOSECOND * pulls**2 * (80 + outcomes)

"""Seeded problems and protocols whose fields are extreme but legal, as the tables of a problem file."""

import json
import math
import random

#: Each kind of prior, with the keys that go with it. Every one compiles kernels of its own.
KINDS = (
    "grid",
    "continuous",
    "joint",
    "mixture",
    "continuous mixture",
    "change",
    "continuous change",
    "strata",
    "continuous strata",
    "covariates",
)


def as_toml(value):
    """A dict as a file's text, and anything else as a value in it."""
    return "\n".join(f"{key} = {_inline(own)}" for key, own in value.items() if own is not None)


def _inline(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_inline(own)}" for key, own in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return "inf" if value == math.inf else json.dumps("none" if value is None else value)


class Draw:
    """One random case. Its times are all multiples of `unit`, and its discrete lifetimes are among `grid`."""

    def __init__(self, kind, staggered, seed):
        self.rng = random.Random(f"{kind} {staggered} {seed}")
        self.pick = self.rng.choice
        self.kind = kind
        self.staggered = staggered
        self.continuous = kind.startswith("continuous")
        self.unit = 1.0 if kind == "joint" else self.pick([1.0, 1.0, 1.0, 1e-9, 0.1, 1e9])
        self.grid = [self.unit * time for time in self.pick([[0, 1], [1, 2, 3], [0, 0.5, 4], [2]])]
        self.n_arms = self.pick([2, 2, 3])

    def time(self, *choices):
        return self.unit * self.pick(choices)

    def weight(self):
        return self.pick([1, 1, 0.3, 5, 1e-8, 1e8])

    def law(self):
        scale = self.time(1, 3, 3, 1e-3, 1e3)
        shapes = [{"name": "expon"}, {"name": "weibull_min", "c": 0.3}, {"name": "weibull_min", "c": 8}]
        return self.pick([*shapes, {"name": "lognorm", "s": 2}]) | {"scale": scale}

    def arm(self):
        if self.continuous:
            if self.rng.random() < 0.2:
                return {"prior": "homogeneous", "base": self.law(), "beta": self.weight()}
            return {"base": self.law(), "precision": self.weight()}
        alpha = [self.weight() for _ in self.grid]
        beta = [self.weight() for _ in self.grid[1:]]
        return {"prior": "discrete", "times": self.grid, "alpha": alpha, "beta": [*beta, 0]}

    def arms(self):
        return {"arms": [self.arm() for _ in range(self.n_arms)]}

    def prior(self):
        if self.kind == "joint":
            points = [[self.pick([0, 1, 0.5, 0.3, 1e-12]) for _ in range(self.n_arms)] for _ in range(2)]
            return {"points": [*points, [0.4] * self.n_arms], "weights": [self.weight() for _ in range(3)]}
        if self.kind.endswith("mixture"):
            return {"mixture": [self.arms() | {"weight": self.weight()} for _ in range(self.pick([2, 3]))]}
        return self.arms()

    def dropout(self):
        at_once = {"name": "table", "times": [0], "probabilities": [1]}
        on_grid = {"name": "table", "times": [self.grid[-1], 9 * self.unit], "probabilities": [0.5, 0.5]}
        by_share = {"share": self.pick([1e-9, 0.3, 1 - 1e-9]), "by": self.unit}
        return self.pick(["none", "none", at_once, on_grid, by_share, self.law()])

    def accrual(self):
        rate = self.pick([1, 1, 2.5, 0.4, 1e-6, 1e6]) / self.unit
        if self.rng.random() < 0.3:
            pause = self.time(1e-6, 1, 1e6)
            rate = {"times": [0, self.unit, self.unit + pause], "values": [rate, 0, self.pick([1, 1e3]) / self.unit]}
        cohorts = {"cohort": self.pick([2, 3, 2**31])}
        updates = {"update_every": self.time(1e-6, 1, 2.5, 1e6)}
        return {
            "rate": rate,
            "spacing": self.pick(["even", "even", "poisson"]),
            "lag": self.time(0, 0, 1e-6, 1, 1e6),
            **self.pick([{}, {}, cohorts, updates]),
        }

    def ratio(self):
        return self.pick([1, 0.5, 2, 30, 1e-6, 1e6])

    def contexts(self):
        if self.kind == "covariates":
            columns = [[50, 61, 70, 70], [0, 1e-9, 0, 0], [1e12, 1e12 + 1, 1e12 + 5, 1e12], ["a", "b", "c", "a"]]
            table = {f"x{i}": column for i, column in enumerate(self.rng.sample(columns, self.pick([1, 2])))}
            return {"table": table, "sd": self.pick([0.5, 0.5, 1e-6, 3, 1e3]), "interactions": self.pick([True, False])}
        shares = self.pick([[1], [0.5, 0.5], [0.6, 0.4], [1 - 1e-9, 1e-9], [0.2, 0.3, 0.5]])
        tables = [[[self.ratio() for _ in shares] for _ in range(self.n_arms)] for _ in range(self.pick([1, 2]))]
        return {"shares": shares, "hazard_ratios": tables, "weights": [self.weight() for _ in tables]}

    def problem(self, horizon=None):
        data = {
            **self.prior(),
            "horizon": horizon or self.pick([1, 2, 2] if self.continuous else [1, 3, 4, 4]),
            "discount": self.pick([1, 1, 0.9, 1e-9, 0]),
            "better": self.pick(["longer", "longer", "shorter"]),
        }
        if self.kind != "joint":
            by_arm = [self.dropout() for _ in range(self.n_arms)]
            data["censoring"] = self.pick([by_arm, by_arm[0]])
            data["payoff"] = self.pick(["observed", "restricted"])
            if self.continuous or self.rng.random() < 0.7:
                data["follow_up"] = self.time(1, 2.5, 5, 5, 1e-3)
        if self.staggered:
            data["accrual"] = self.accrual()
        if self.kind.endswith("change"):
            data["change"] = self.pick([1e-300, 1e-9, 0.1, 0.5, 1 - 1e-12, 1])
        if self.kind.endswith(("strata", "covariates")):
            data["contexts"] = self.contexts()
        return data

    def true_arm(self):
        if self.kind == "joint":
            return self.pick([0, 1, 0.5, 1e-9])
        if self.continuous:
            return self.law()
        chances = self.pick([[1] * len(self.grid), [self.weight() for _ in self.grid]])
        return {"name": "table", "times": self.grid, "probabilities": [own / sum(chances) for own in chances]}

    def truth(self):
        return [self.true_arm() for _ in range(self.n_arms)]

    def protocol(self, horizon):
        looks = [{"events": [1, horizon]}, {"events": [2, 3, 4]}, {"patients": [1, horizon // 2]}]
        if self.staggered:
            looks.append({"times": [self.time(1e-6, 1), self.time(3, 1e6)]})
        test = self.pick(["log-rank", "restricted-mean", "posterior"])
        futility = self.pick([1e-9, 0.4] if test == "posterior" else [-50, -0.5, 0])
        return {
            "control": self.rng.randrange(self.n_arms),
            "test": test,
            "alpha": self.pick([0.1, 0.2, 0.4]),
            "looks": self.pick(looks),
            "spending": self.pick(["obrien-fleming", "pocock"]),
            "calibrate": self.pick([True, False]),
            "hazards": self.pick([[1], [1e-3], [1e3]]),
            "binding": self.pick([True, False]),
            "on_success": self.pick(["stop", "continue"]),
            "periods": 1 if test == "posterior" else self.pick([1, 2, horizon // 2]),
            "stratified": self.pick([True, False]),
            **self.pick([{}, {"futility": futility}, {"drop_below": self.pick([1e-9, 0.3, 1 - 1e-9])}]),
        }

    def design(self):
        horizon = self.pick([4, 12])
        truth = {"name": "true", "arms": self.truth(), "trend": self.pick([1, 1, 1e-3, 1e3])}
        return self.problem(horizon) | {"protocol": self.protocol(horizon), "truths": [truth]}

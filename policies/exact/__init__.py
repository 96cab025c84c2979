"""The exact solver: backward induction over every reachable belief."""

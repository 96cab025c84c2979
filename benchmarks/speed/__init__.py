"""The speed benchmark. Each topic is a module whose `measure()` yields rows, timed beside their baselines."""

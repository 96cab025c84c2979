"""A user's own trial data, as the prior or the truth of a problem. docs/data.md describes the file."""

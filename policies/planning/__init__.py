"""Planning and bounding where the exact solver does not reach."""

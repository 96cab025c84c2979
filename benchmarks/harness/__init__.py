"""The parts of `compare`: playing blocks of episodes, scoring them, and adding them up over workers."""

"""The asv suite. asv imports this folder as a top-level package, so it is self-contained."""

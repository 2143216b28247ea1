"""The race against the peers: `python -m asv_benches.race --help`."""

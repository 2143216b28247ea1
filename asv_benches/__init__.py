"""Benchmarks: `suite` tracks forestkit over commits, `race` compares it with its peers."""

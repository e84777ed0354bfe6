"""Weir's benchmarks. A figure is reported only for a run whose answer was right."""

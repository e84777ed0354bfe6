"""The parts of the benchmark. Each prints one table."""

"""Speed and memory. Run `python -m benchmarks`; it needs neither DVC nor a download."""

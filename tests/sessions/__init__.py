"""A package, so that the shared replicas stop with these tests: later ones hook every engine in the process."""

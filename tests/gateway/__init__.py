"""A package, so that the shared gateway stops with these tests: later ones hook every engine in the process."""

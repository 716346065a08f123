"""The coding agents that `ponder run` starts. Each gets arguments and variables, and none of its files is written."""

"""The config file, as a frozen value."""

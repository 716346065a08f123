"""From a name and a request to a target and a chosen effort."""

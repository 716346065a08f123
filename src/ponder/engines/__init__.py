"""Local programs that give the same events as an HTTP provider."""

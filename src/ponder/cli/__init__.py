"""The ponder command."""

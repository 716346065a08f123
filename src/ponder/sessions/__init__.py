"""Stored conversations: turns, slash commands and rewriting."""

"""Drives a call over HTTP."""

"""Drives a call inside a vendor's SDK."""

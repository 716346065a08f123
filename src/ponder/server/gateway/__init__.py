"""The model routes, under /v1."""

"""The gateway, the API and the web page."""

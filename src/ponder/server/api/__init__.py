"""The JSON API: layers, models, receipts and sessions, and the web page."""

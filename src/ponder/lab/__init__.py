"""Evidence: probe and tune."""

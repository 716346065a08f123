"""One folder per dialect: bytes in, bytes out."""

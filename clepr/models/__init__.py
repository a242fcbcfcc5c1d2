"""The encoder and its files."""

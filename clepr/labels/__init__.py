"""Pseudo-labels from embeddings."""

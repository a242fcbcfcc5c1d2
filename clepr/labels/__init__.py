"""Pseudo-labels from embeddings."""

import torch  # noqa: F401  before faiss, so that both use torch's OpenMP and CUDA libraries

"""From a folder or a CSV to augmented batches."""

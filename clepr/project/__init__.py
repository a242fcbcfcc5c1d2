"""What `clepr init` writes."""

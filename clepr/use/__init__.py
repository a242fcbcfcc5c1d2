"""A trained model at work: embed, search, group, export."""

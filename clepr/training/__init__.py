"""The one loop, and what it needs to survive and to scale."""

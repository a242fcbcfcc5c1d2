"""The generated data of the demo."""

"""params.yaml as frozen, checked dataclasses."""

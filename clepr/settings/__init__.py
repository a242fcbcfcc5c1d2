"""params.yaml as frozen, checked pydantic models."""

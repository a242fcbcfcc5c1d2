"""One command for each stage of dvc.yaml: python -m clepr.stages.NAME."""

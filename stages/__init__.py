"""One command for each stage of dvc.yaml: python -m clepr.stages.NAME."""

from clepr.common.command import start_and_stop_quickly

start_and_stop_quickly()

"""`clepr crops`: from footage and a tracker's output to crops and their CSV. Start reading at `cut.py`."""

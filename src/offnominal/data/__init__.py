"""Files and frames to an aligned block of tags."""

"""Support code for `build.py`; it is not part of the wheel."""

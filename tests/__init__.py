"""The tests of pyconv, grouped by the part that they cover."""

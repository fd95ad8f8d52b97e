"""Tests of the numpy back end's own properties; they need no browser."""

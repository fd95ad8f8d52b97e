"""Tests of the page: its Python on the desktop, and each view in Chromium as a person uses it."""

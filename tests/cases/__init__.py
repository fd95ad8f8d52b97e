"""Inputs and expected values that several suites share. All of it imports in the browser too."""

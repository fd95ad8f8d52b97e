"""Tests on weak, full, failing and lost devices, imposed on a real WebGL2 context."""

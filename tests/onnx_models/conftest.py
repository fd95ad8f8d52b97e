"""Keeps the search for doctests away from the one module that needs PyTorch."""

collect_ignore = ["torch_networks.py"]

# Generated from _async/__init__.py by generate.py. DO NOT EDIT.
"""The SDK. It is written once, in _async, and generate.py makes _sync from that."""

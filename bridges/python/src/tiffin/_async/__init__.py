"""The SDK. It is written once, in _async, and generate.py makes _sync from that."""

"""Runs what a task defines for Docker, for the providers of Harbor and Inspect."""

"""Drives the kernel: commit its events, then carry out its commands."""

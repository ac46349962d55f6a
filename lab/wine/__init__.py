"""Unchanged Salt for Windows, run under Wine as a real NSSM service."""

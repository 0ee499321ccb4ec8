"""Findings, and how they read."""

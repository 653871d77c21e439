"""Threads, progress, atomic writes, formatting, option checks and type aliases."""

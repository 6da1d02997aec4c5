"""Readers: each parses one kind of file, and a protocol gives its cells their meaning."""

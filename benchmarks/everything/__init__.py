"""Every feature through every interface, small and large. See __main__.py."""

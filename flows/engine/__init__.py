"""How work is run and kept: steps, publishing, and the one test of what is current."""

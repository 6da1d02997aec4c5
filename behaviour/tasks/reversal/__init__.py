"""Left/right reversal learning."""

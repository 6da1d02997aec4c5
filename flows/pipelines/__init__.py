"""The Prefect flows: thin wrappers around `flows.stages`."""

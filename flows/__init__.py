"""The study folder, its Prefect flows, the report and the command line."""

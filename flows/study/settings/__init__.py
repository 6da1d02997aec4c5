"""The typed settings of study.toml: a module for each section."""

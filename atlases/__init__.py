"""Brain atlases: templates, labels and named regions."""

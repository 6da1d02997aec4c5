"""The commands of `rodent-pheno`."""

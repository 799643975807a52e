"""Classes that mirror the op table. `make generate` writes them."""

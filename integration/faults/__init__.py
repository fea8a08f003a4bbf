"""The fault checker. See README.md."""

"""Makes captures whose right decoding is known. docs/testing.md is the manual."""

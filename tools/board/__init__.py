"""An emulated Arm board, on which Debian's Linux and perf make recordings. See docs/testing.md."""

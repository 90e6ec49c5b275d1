"""The RISC-V driver, on QEMU."""

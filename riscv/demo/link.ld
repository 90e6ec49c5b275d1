/* OpenSBI enters at the lowest address. U-mode code lies in one range, which the driver is told. */
OUTPUT_ARCH(riscv)
ENTRY(boot)
PHDRS { text PT_LOAD FLAGS(5); note PT_NOTE; data PT_LOAD FLAGS(6); }

SECTIONS {
    . = 0x80200000;
    .text : {
        image_text_start = .;
        KEEP(*(.text.boot))
        EXCLUDE_FILE(*_user.o) *(.text .text.*)
        . = ALIGN(4096);
        image_user_start = .;
        KEEP(*_user.o(.text .text.*))
        image_text_end = .;
    } :text
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    .note.gnu.build-id : { image_build_id_note = .; KEEP(*(.note.gnu.build-id)) } :text :note
    . = ALIGN(4096);
    .data : { *(.data .data.* .sdata .sdata.*) } :data
    /* QEMU's loader zeroes it. */
    .bss : { *(.bss .bss.* .sbss .sbss.* COMMON) }
}

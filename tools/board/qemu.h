/* The part of QEMU's plugin interface, version 4, that the board uses. Debian ships no header for it. */
#ifndef TOOLS_BOARD_QEMU_H
#define TOOLS_BOARD_QEMU_H

#include <stddef.h>
#include <stdint.h>

enum { QEMU_PLUGIN_VERSION = 4, QEMU_READS_REGISTERS = 1 };

struct qemu_plugin_tb;
struct qemu_plugin_insn;
struct qemu_plugin_register;

struct qemu_register {
    struct qemu_plugin_register *handle;
    const char *name, *feature;
};

/* GArray and GByteArray, from the GLib that QEMU has loaded. */
struct glib_array {
    void *data;
    unsigned length;
};
struct glib_array *g_byte_array_new(void);
struct glib_array *g_byte_array_set_size(struct glib_array *array, unsigned length);

void qemu_plugin_register_vcpu_init_cb(uint64_t id, void (*callback)(uint64_t, unsigned));
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(uint64_t, struct qemu_plugin_tb *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *tb, void (*callback)(unsigned, void *),
                                          int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_plugin_insn *insn, void (*callback)(unsigned, void *),
                                            int flags, void *data);
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *tb);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *tb, size_t index);
size_t qemu_plugin_insn_data(const struct qemu_plugin_insn *insn, void *bytes, size_t size);
struct glib_array *qemu_plugin_get_registers(void);
int qemu_plugin_read_register(struct qemu_plugin_register *handle, struct glib_array *bytes);

#define EXPORTED __attribute__((visibility("default")))
EXPORTED int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv);

#endif

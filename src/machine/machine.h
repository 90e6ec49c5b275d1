/* The traced machine over time: its threads, and what each process had mapped. Once made, any thread may use
 * it. Moments are those of ct_record. */
#ifndef CT_MACHINE_MACHINE_H
#define CT_MACHINE_MACHINE_H

#include "machine/tasks.h"

struct ct_machine;

struct ct_machine *ct_machine_create(const struct ct_capture *capture, const struct ct_open_options *options,
                                     struct ct_notices *notices, struct ct_error *error);
void ct_machine_destroy(struct ct_machine *machine);

/* Replays the round that ct_capture_advance() has just read, and forgets threads that ended before the
 * horizon of the round before. No other thread may be using the machine. Binaries and comms live as long as
 * the machine. A space or mapping lives through the next round, and beyond it until the horizon has passed
 * all trace of the round in which it was looked up. Its address may then be reused, and the kernel's space
 * may gain mappings, so what is cached by those pointers holds for one round only. */
bool ct_machine_advance(struct ct_machine *machine, struct ct_error *error);

/* As ct_binaries_check. */
bool ct_machine_check_binaries(const struct ct_machine *machine, struct ct_error *error);

/* PID is -1 when only the thread ID is known. */
struct ct_thread_view ct_machine_thread(const struct ct_machine *machine, int32_t pid, int32_t tid,
                                        uint64_t moment);

/* The same for one that ran on CPU. Firmware that names no threads has its core's name. */
struct ct_thread_view ct_machine_thread_on(const struct ct_machine *machine, int32_t cpu, int32_t pid,
                                           int32_t tid, uint64_t moment);

/* Visits every space of every process, until VISIT returns false. */
bool ct_machine_each_space(const struct ct_machine *machine,
                           bool (*visit)(void *context, const struct ct_space *space), void *context);

/* The same for every thread, under each of its names. */
bool ct_machine_each_thread(const struct ct_machine *machine,
                            bool (*visit)(void *context, const struct ct_thread_view *thread), void *context);

struct ct_cpu_view ct_machine_running(const struct ct_machine *machine, int32_t cpu, uint64_t moment);
bool ct_machine_has_switches(const struct ct_machine *machine);

/* The moment of the first ITRACE_START on CPU after SINCE and up to UNTIL, or else SINCE. */
uint64_t ct_machine_trace_start(const struct ct_machine *machine, int32_t cpu, uint64_t since,
                                uint64_t until);

/* The host's kernel with its modules, or a guest's. Never NULL. */
const struct ct_space *ct_machine_kernel(const struct ct_machine *machine, bool guest);

/* Whether the capture may hold branches of an arm64 kernel. */
bool ct_machine_shows_kernel(const struct ct_machine *machine);

/* For snapshots and bare buffers: the memory that one unit's core sees from VIEW, a ct_memory_view(). Views
 * that see the same images get the same space. Never NULL. */
const struct ct_space *ct_machine_memory(const struct ct_machine *machine, int32_t unit, uint16_t view);

/* For the same: what stands for a thread's name, such as "cpu0". */
const char *ct_machine_core_name(const struct ct_machine *machine, int32_t unit);

/* Each distinct path and build ID that was mapped, in order of first appearance. */
size_t ct_machine_binary_count(const struct ct_machine *machine);
struct ct_binary *ct_machine_binary(const struct ct_machine *machine, size_t number);

#endif

/* What the engine needs of a trace protocol. A decoder turns one unit's packets into questions about code,
 * which it puts to a recorder. It can stop and go on at any packet. */
#ifndef CT_PROTOCOL_DECODER_H
#define CT_PROTOCOL_DECODER_H

#include "flow/recorder.h"

/* No packet is longer. CT_SOURCE_MARGIN bytes after a decoder's last can be read. */
enum { CT_DECODER_LOOKAHEAD = 48 };

/* Unless the buffer ends first, a decoder that holds trials has this many bytes after where it is to stop. */
enum { CT_TRIAL_LOOKAHEAD = 352 };

struct ct_decoder {
    const void *config;
    void *state;   /* everything that crosses from one chunk to the next, beside the recorder's `core` */
    void *scratch; /* the thread's own; nothing in it lasts from one call to the next */
    struct ct_recorder *recorder;
    const uint8_t *bytes;
    size_t size;
};

struct ct_decoder_methods {
    size_t config_size, state_size; /* both start zeroed */
    size_t scratch_size;
    bool holds_trials; /* see trial.h */

    /* Fails if the unit was set to trace what this decoder cannot follow. */
    bool (*configure)(void *config, const struct ct_trace_unit *unit, struct ct_error *error);

    /* From a reset state in the middle of a buffer: decodes until the state most likely equals that of a
     * decoder that has seen everything, and returns where that is. SIZE_MAX if it gets to STOP first. The
     * engine checks the guess with `states_agree`. Without these three, a buffer is decoded by one thread. */
    size_t (*find_sync)(const struct ct_decoder *decoder, size_t stop);
    bool (*states_agree)(const void *a, const void *b);
    bool (*copy_state)(void *to, const void *from); /* false when memory runs out */

    /* Decodes the packets that start from AT up to STOP, and returns where the next one starts. Damaged trace
     * is a gap, not a failure. */
    size_t (*decode)(const struct ct_decoder *decoder, size_t at, size_t stop);

    /* The bytes end, or some are lost. It follows what it can, and is then as good as reset. */
    void (*flush)(const struct ct_decoder *decoder);

    void (*free_state)(void *state); /* what it points to */
};

#endif

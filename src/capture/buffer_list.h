/* Building a layout's buffers, and handing them over round by round. */
#ifndef CT_CAPTURE_BUFFER_LIST_H
#define CT_CAPTURE_BUFFER_LIST_H

#include "capture/container.h"

static inline uint64_t ct_buffer_location(const struct ct_buffer *buffer)
{
    return (uint64_t)buffer->part << CT_PART_SHIFT | buffer->file_offset;
}

/* Starts an empty buffer, and adds bytes to the newest one. Both return false when memory runs out. */
bool ct_buffers_add(struct ct_container_state *self, struct ct_buffer buffer);
bool ct_buffers_extend(struct ct_container_state *self, struct ct_span extent);

/* Makes a round of the buffers before the moment CUT, which is UINT64_MAX for the last, and holds the rest.
 */
bool ct_buffers_release(struct ct_container_state *self, uint64_t cut, struct ct_error *error);

/* After that: the round's buffer with this moment and location, or NULL. */
struct ct_buffer *ct_buffers_find(struct ct_container_state *self, uint64_t moment, uint64_t location);

/* Forgets the round's buffers. Those that were held take their place, and their bytes are kept in the store.
 */
bool ct_buffers_forget(struct ct_container_state *self, struct ct_error *error);

#endif

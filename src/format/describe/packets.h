/* Trace packets as text. */
#ifndef CT_FORMAT_DESCRIBE_PACKETS_H
#define CT_FORMAT_DESCRIBE_PACKETS_H

#include "base/writer.h"
#include "protocol/etm3/packet.h"
#include "protocol/etm4/packet.h"

enum { CT_PACKET_TEXT_SIZE = 256 };

/* A packet that starts with HEADER, under the name that Arm's tools give it. It writes no NUL, and returns
 * the end. */
char *ct_put_packet(char *out, uint8_t header, const struct ct_packet *packet);
char *ct_put_etm3_packet(char *out, const struct ct_etm3_format *format, uint8_t header,
                         const struct ct_etm3_packet *packet);

/* Parts of a packet's text, each after a space. */
char *ct_put_hex_field(char *out, const char *name, uint64_t value);
char *ct_put_atoms(char *out, uint32_t atoms);

/* Writes a line for each packet of one buffer, whose bytes come in parts. */
struct ct_packet_lister;
struct ct_packet_lister *ct_packet_lister_create(struct ct_writer *writer,
                                                 const struct ct_trace_layout *layout,
                                                 struct ct_error *error);
void ct_packet_lister_destroy(struct ct_packet_lister *lister);

void ct_packet_lister_start(struct ct_packet_lister *lister, const struct ct_stream *stream);
/* Every part but the last is a whole number of frames. */
bool ct_packet_lister_take(struct ct_packet_lister *lister, const uint8_t *bytes, size_t size, bool last,
                           struct ct_error *error);

#endif

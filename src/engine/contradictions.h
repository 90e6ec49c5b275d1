/* Without a recorded build ID, only the trace can show that a file is not the one that ran. Some of it still
 * fits by chance, so a file that it keeps contradicting is refused. */
#ifndef CT_ENGINE_CONTRADICTIONS_H
#define CT_ENGINE_CONTRADICTIONS_H

#include "flow/log.h"

struct ct_suspect {
    struct ct_binary *binary; /* NULL unless it has been contradicted */
    uint64_t contradictions, instructions;
};

/* By binary. It stays empty, and costs nothing, until such a file is contradicted. */
typedef CT_VEC(struct ct_suspect) ct_suspects;

/* For a mismatch in BINARY. False when memory runs out. */
bool ct_suspects_add(ct_suspects *suspects, const struct ct_capture *capture, struct ct_binary *binary);

/* Counts what ran in the suspects. */
void ct_suspects_watch(ct_suspects *suspects, const struct ct_step *steps, size_t first, size_t end);

bool ct_suspects_judge(const ct_suspects *suspects, struct ct_error *error);

#endif

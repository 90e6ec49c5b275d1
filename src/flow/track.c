#include "flow/track.h"

void ct_track_empty(struct ct_track *track)
{
    CT_EACH (mark, track->marks)
        if (mark->kind == CT_MARK_GRAPH)
            ct_graph_release(mark->graph);
    track->tokens.count = track->marks.count = track->places.count = 0;
    track->instructions = track->taken_branches = track->cycles = track->undecoded_bytes = 0;
}

void ct_track_free(struct ct_track *track)
{
    ct_track_empty(track);
    free(track->tokens.items);
    free(track->marks.items);
    free(track->places.items);
    *track = (struct ct_track){0};
}

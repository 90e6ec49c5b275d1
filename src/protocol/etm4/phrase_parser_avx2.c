/* The parser again, for the x86 processors that etm4.cmake names. */
#define CT_PHRASE_READER ct_avx2_phrase_reader
#include "protocol/etm4/phrase_parser.h"

#ifdef __x86_64__
#include "protocol/etm4/phrase_parser.c" // NOLINT(bugprone-suspicious-include)
#endif

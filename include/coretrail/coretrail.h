/* libcoretrail: hardware branch trace into samples, profiles and pictures. */
#ifndef CORETRAIL_CORETRAIL_H
#define CORETRAIL_CORETRAIL_H

#include <coretrail/archive.h>
#include <coretrail/counts.h>
#include <coretrail/cursor.h>
#include <coretrail/describe.h>
#include <coretrail/error.h>
#include <coretrail/export.h>
#include <coretrail/filter.h>
#include <coretrail/inject.h>
#include <coretrail/profile.h>
#include <coretrail/questions.h>
#include <coretrail/replay.h>
#include <coretrail/report.h>
#include <coretrail/results.h>
#include <coretrail/samples.h>
#include <coretrail/script.h>
#include <coretrail/source.h>
#include <coretrail/totals.h>
#include <coretrail/trace.h>

#endif

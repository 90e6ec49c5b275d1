/* Holds a recording's timestamps against its records. Most cores cannot say which clock they count, and some
 * that do are wrong. */
#ifndef CT_ENGINE_CALIBRATION_H
#define CT_ENGINE_CALIBRATION_H

#include "machine/machine.h"

/* Whether timestamps lie between the records that began and ended their buffers. */
enum ct_clock_fit { CT_CLOCK_UNCHECKED, CT_CLOCK_FITS, CT_CLOCK_MISFITS };

/* It may correct how the capture converts them. With IS_CLAIMED, the recording says that they count perf's
 * clock. */
bool ct_calibrate(struct ct_capture *capture, const struct ct_machine *machine, bool is_claimed,
                  enum ct_clock_fit *fit, struct ct_notices *notices, struct ct_error *error);

#endif

/* Finds from the trace how the kernel had patched its code. The sites of one static key or CPU feature change
 * together, as a switch. A clue that fits the code under only one setting of a switch proves that setting,
 * and each that is proved leaves fewer ways through the other clues. */
#ifndef CT_FLOW_PATCHES_H
#define CT_FLOW_PATCHES_H

#include "flow/clues.h"
#include "machine/machine.h"

/* False if no code of a kernel or module that the capture shows can have been patched. */
bool ct_may_need_patching(const struct ct_machine *machine);

/* Gives each site the form that CLUES prove. Where they prove none, or both, the code stops short. No
 * other thread may be using the machine. False when memory runs out. */
bool ct_patch_kernel(const struct ct_machine *machine, const struct ct_clues *clues);

#endif

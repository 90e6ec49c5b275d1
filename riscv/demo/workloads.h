/* The demo's U-mode programs. */
#ifndef DEMO_WORKLOADS_H
#define DEMO_WORKLOADS_H

void sorter_main(void);
void interpreter_main(void);
void primes_main(void);

#endif

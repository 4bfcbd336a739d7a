/* Lets a thread that makes slot calls in quick succession make many in a row.
 *
 * Each slot takes and drops the GIL, and each drop wakes a waiting thread, which costs more than a small slot. So
 * threads wait here instead, until the one whose turn it is has gone quiet or has had its share of time. A turn is only
 * a courtesy: the GIL does the protecting, nobody has to give a turn back, and every wait is bounded. */
#pragma once

#include <stdbool.h>

#include "python.h"

/* Waits for the calling thread's turn, and takes the GIL. While only one thread calls, it does neither and returns
 * false. The thread must have a state in Python, and not hold the GIL. */
bool turn_begin_call(const Python* python, int* gil_state);

/* Undoes a `turn_begin_call` that has returned true. */
void turn_end_call(const Python* python, int gil_state);

/* Ends the calling thread's turn at once. The engine calls it as it lets go of the GIL for work that is known to be
 * long. */
void turn_give_up(void);

void turn_reset_in_child(void);

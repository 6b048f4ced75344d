// Counting a grid's cases in its text, since parsing a large one takes seconds and gigabytes.
#ifndef TENON_SWEEPS_GRID_FORESIGHT_H
#define TENON_SWEEPS_GRID_FORESIGHT_H

// A lower bound: a range with an expression counts as empty. The text need not be valid JSON.
double foresee_cases(const char *text);

#endif

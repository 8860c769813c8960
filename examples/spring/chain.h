#pragma once

/* The energy of n beads on springs between two walls, given their heights. */
double chain_energy(const double *height, int n);

/* Lets a hanging chain settle by gradient descent. The energy is in another file. */
#include "chain.h"
#include <stdio.h>

extern int enzyme_dup, enzyme_const;
void __enzyme_autodiff(void *, ...);

enum { BEADS = 5 };

int main(void) {
  double height[BEADS] = {0};
  for (int step = 0; step < 2000; step++) {
    double slope[BEADS] = {0};
    __enzyme_autodiff((void *)chain_energy, enzyme_dup, height, slope, enzyme_const, BEADS);
    for (int i = 0; i < BEADS; i++)
      height[i] -= 0.02 * slope[i];
  }
  for (int i = 0; i < BEADS; i++)
    printf("bead %d hangs at %.4f\n", i, height[i]);
}

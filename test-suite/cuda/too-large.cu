// On a smaller card this is UNSUPPORTED, with both figures, rather than a failure.
//
// REQUIRES: gpu-mem>=512GiB
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/fill.h"

// CHECK: 512 GiB: first = 7, last = 7
int main() { fill_and_report(512); }

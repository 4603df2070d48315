// More than 4 GiB in one piece. rlit keeps that much of the card free of other tests.
//
// REQUIRES: gpu-mem>=6GiB
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/fill.h"

// CHECK: 6 GiB: first = 7, last = 7
int main() { fill_and_report(6); }

// A class template and a table that are compiled for the device too.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

#pragma omp declare target
const int coefficients[] = {2, -3, 0, 5};

template <typename T> struct Polynomial {
  T at(T x) const {
    T value = 0;
    for (int i = 0; i < 4; ++i)
      value = value * x + coefficients[i];
    return value;
  }
};
#pragma omp end declare target

int main() {
  require_right_place();
  int values[4];
#pragma omp target parallel for map(from : values)
  for (int x = 0; x < 4; ++x)
    values[x] = Polynomial<int>().at(x);
  // CHECK: 5 4 9 32
  printf("%d %d %d %d\n", values[0], values[1], values[2], values[3]);
}

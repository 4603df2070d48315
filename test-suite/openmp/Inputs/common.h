// What the OpenMP tests share. The config defines OFFLOAD: 1 on the openmp backend, 0 on the host.
#pragma once

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

// Fails unless target regions run where the backend says: OpenMP would fall back to the host in silence.
static void require_right_place(void) {
  int on_host = 1;
#pragma omp target map(from : on_host)
  on_host = omp_is_initial_device();
  if (on_host == OFFLOAD) {
    fprintf(stderr, "a target region ran on the %s\n", on_host ? "host" : "device");
    exit(1);
  }
}

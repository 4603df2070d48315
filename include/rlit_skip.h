/* Lets a test skip itself at run time: it prints why and exits with 77, which rlit reports as SKIPPED under %{run}.
 *
 *   RLIT_SKIP("no peer access between cards %d and %d", a, b);
 *   rlit_skip_unless_free((size_t)8 << 30);     one query of the current HIP or CUDA device
 *   rlit_skip_if_short(needed, available);      for any other runtime, with its own figure
 *
 * It is C99 and C++11, and needs no library. Include it after the runtime's header if the compiler is not a HIP or
 * CUDA one. A query that fails never skips: a broken device must fail the test that goes on to use it.
 */
#ifndef RLIT_SKIP_H
#define RLIT_SKIP_H

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#define RLIT_SKIP_STATUS 77

/* Takes printf's arguments. The message goes to standard error, past any FileCheck on standard output. */
#define RLIT_SKIP(...)                                                                             \
  do {                                                                                             \
    fflush(stdout);                                                                                \
    fprintf(stderr, __VA_ARGS__);                                                                  \
    fputc('\n', stderr);                                                                           \
    exit(RLIT_SKIP_STATUS);                                                                        \
  } while (0)

static inline void rlit_skip_if_short(size_t needed, size_t available) {
  const size_t mib = (size_t)1 << 20;
  if (available < needed)
    RLIT_SKIP("not enough device memory: needs %zu MiB, %zu MiB are free",
              needed / mib + (needed % mib != 0), available / mib);
}

#if defined(__HIPCC__) || defined(HIP_INCLUDE_HIP_HIP_RUNTIME_API_H)
#include <hip/hip_runtime_api.h>
#define RLIT_QUERY_MEMORY(available, total) (hipMemGetInfo(available, total) == hipSuccess)
#elif defined(__CUDACC__) || defined(CUDART_VERSION)
#include <cuda_runtime_api.h>
#define RLIT_QUERY_MEMORY(available, total) (cudaMemGetInfo(available, total) == cudaSuccess)
#endif

#ifdef RLIT_QUERY_MEMORY
static inline void rlit_skip_unless_free(size_t needed) {
  size_t available = 0, total = 0;
  if (RLIT_QUERY_MEMORY(&available, &total))
    rlit_skip_if_short(needed, available);
}
#endif

#endif

// memory_mix BYTES SECONDS: allocates that much on the card, fills it, holds it, and verifies it.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

static void check(cudaError_t status) {
  if (status != cudaSuccess) {
    std::fprintf(stderr, "memory_mix: %s\n", cudaGetErrorString(status));
    std::exit(1);
  }
}

__device__ int mismatch;

__global__ void visit(size_t *words, size_t count, bool fill) {
  size_t stride = size_t(gridDim.x) * blockDim.x;
  for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += stride) {
    if (fill)
      words[i] = ~i;
    else if (words[i] != ~i)
      mismatch = 1;
  }
}

int main(int argc, char **argv) {
  if (argc != 3) {
    std::fputs("usage: memory_mix BYTES SECONDS\n", stderr);
    return 2;
  }
  size_t bytes = std::strtoull(argv[1], nullptr, 10), count = bytes / sizeof(size_t);
  size_t *words;
  check(cudaMalloc(&words, bytes));
  visit<<<1024, 256>>>(words, count, true);
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
  std::printf("holding %zu bytes\n", bytes);
  std::fflush(stdout);

  std::this_thread::sleep_for(std::chrono::duration<double>(std::atof(argv[2])));

  int wrong;
  visit<<<1024, 256>>>(words, count, false);
  check(cudaMemcpyFromSymbol(&wrong, mismatch, sizeof wrong));
  check(cudaFree(words));
  if (wrong)
    std::fputs("memory_mix: the data changed\n", stderr);
  return wrong;
}

// One bug for each tool of compute-sanitizer, for sanitizer_check.py. The program exits with 0 whichever it runs.
//
// `bugs NAME` runs one. With -DCASES it is a GoogleTest program that has a case for each, among clean ones.
#include <string>

__global__ void clean(int *data) { data[threadIdx.x] = threadIdx.x; }

__global__ void writes_past_the_end(int *data) {
  data[threadIdx.x + 1] = 1; // memcheck
}

__global__ void races(int *data) {
  __shared__ volatile int shared[64];
  shared[threadIdx.x] = threadIdx.x; data[threadIdx.x] = shared[63 - threadIdx.x]; // racecheck
}

__global__ void reads_unwritten_memory(int *data) {
  data[threadIdx.x] += 1; // initcheck
}

__global__ void syncs_with_a_wrong_mask(int *data) {
  if (threadIdx.x < 17)
    __syncwarp(0xffff); // synccheck
  data[threadIdx.x] = 1;
}

static void run(const std::string &name) {
  int *data = nullptr;
  cudaMalloc(&data, 64 * sizeof(int));
  auto kernel = name == "memcheck"    ? writes_past_the_end
                : name == "racecheck" ? races
                : name == "initcheck" ? reads_unwritten_memory
                : name == "synccheck" ? syncs_with_a_wrong_mask
                                      : clean;
  kernel<<<1, 64>>>(data);
  cudaDeviceSynchronize();
  cudaFree(data);
}

#ifdef CASES
#include <gtest/gtest.h>

TEST(all, first) { run("clean"); }
TEST(all, memcheck) { run("memcheck"); }
TEST(all, racecheck) { run("racecheck"); }
TEST(all, middle) { run("clean"); }
TEST(all, initcheck) { run("initcheck"); }
TEST(all, synccheck) { run("synccheck"); }
TEST(all, last) { run("clean"); }

int main(int argc, char **argv) {
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
#else
int main(int, char **argv) { run(argv[1]); }
#endif

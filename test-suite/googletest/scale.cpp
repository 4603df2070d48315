// The tests of a one-kernel library: host-only cases, small ones, and one that needs 5 GiB.
// Nothing here knows of rlit. With no GPU, the host cases pass and the others are UNSUPPORTED.

#ifdef __CUDACC__
#define GPU(name) cuda##name
#else
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#endif
#include <gtest/gtest.h>

// Printing the error's name lets rlit tell a full or missing card from a wrong result.
#define ASSERT_GPU(call) \
  if (GPU(Error_t) status = (call)) FAIL() << GPU(GetErrorName)(status)

constexpr unsigned threads = 256;

static unsigned blocks_for(size_t count) { return unsigned((count + threads - 1) / threads); }

__global__ void scale_indices(size_t *words, size_t count, size_t factor) {
  size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < count)
    words[i] = i * factor;
}

class OnDevice : public testing::Test {
protected:
  ~OnDevice() override { (void)GPU(Free)(words); }

  void check_last_of(size_t count) {
    size_t last;
    ASSERT_GPU(GPU(Malloc)(&words, count * sizeof *words));
    scale_indices<<<blocks_for(count), threads>>>(words, count, 3);
    ASSERT_GPU(GPU(Memcpy)(&last, words + count - 1, sizeof last, GPU(MemcpyDeviceToHost)));
    EXPECT_EQ(last, (count - 1) * 3);
  }

private:
  size_t *words = nullptr;
};

TEST(Host, FullBlocksNeedNoExtraOne) { EXPECT_EQ(blocks_for(2 * threads), 2u); }
TEST(Host, APartialBlockCounts) { EXPECT_EQ(blocks_for(2 * threads + 1), 3u); }

class Small : public OnDevice, public testing::WithParamInterface<size_t> {};
TEST_P(Small, ScalesTheLastElement) { check_last_of(GetParam()); }
INSTANTIATE_TEST_SUITE_P(Sizes, Small, testing::Values(1, 255, 256, 257, 1000000), testing::PrintToStringParamName());

using Large = OnDevice;
TEST_F(Large, ScalesPastFourGiB) { check_last_of((size_t(5) << 30) / sizeof(size_t)); }

// A GoogleTest program shaped like a GPU library's: very many small cases, and a few that take much of the card.
// CASES is their number. With CRASHES=1, one in a hundred aborts or spoils the device context.
#include <chrono>
#include <cstdlib>
#include <gtest/gtest.h>
#include <string>
#include <thread>

#define ASSERT_CUDA(call) \
  if (cudaError_t status = (call)) FAIL() << cudaGetErrorName(status)

__global__ void fill(size_t *words, size_t count) {
  size_t stride = size_t(gridDim.x) * blockDim.x;
  for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += stride)
    words[i] = ~i;
}

enum class Kind { Small, Large, Aborts, Faults };

class Case : public testing::Test {
public:
  Case(Kind kind, int number) : kind(kind), number(number) {}
  ~Case() override { cudaFree(words); }

  void TestBody() override {
    size_t bytes = size_t(4096) << number % 10, free, total, last;
    if (kind == Kind::Large) {
      ASSERT_CUDA(cudaMemGetInfo(&free, &total));
      bytes = total / 10 * (1 + number / 1000 % 6);
    }
    size_t count = bytes / sizeof(size_t);
    ASSERT_CUDA(cudaMalloc(&words, bytes));
    if (kind == Kind::Aborts)
      std::abort();
    fill<<<256, 256>>>(kind == Kind::Faults ? nullptr : words, count);
    ASSERT_CUDA(cudaMemcpy(&last, words + count - 1, sizeof last, cudaMemcpyDeviceToHost));
    EXPECT_EQ(last, ~(count - 1));
    if (kind == Kind::Large)
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }

private:
  Kind kind;
  int number;
  size_t *words = nullptr;
};

static int setting(const char *name, int otherwise) {
  const char *value = std::getenv(name);
  return value ? std::atoi(value) : otherwise;
}

int main(int argc, char **argv) {
  testing::InitGoogleTest(&argc, argv);
  int cases = setting("CASES", 25000), crashes = setting("CRASHES", 0);
  for (int number = 0; number < cases; ++number) {
    Kind kind = number % 1000 == 500 ? Kind::Large : Kind::Small;
    if (crashes && number % 100 == 37)
      kind = number % 1000 == 37 ? Kind::Faults : Kind::Aborts;
    std::string suite = "Routine" + std::to_string(number / 1000), name = "case" + std::to_string(number);
    testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [=]() -> Case * { return new Case(kind, number); });
  }
  return RUN_ALL_TESTS();
}

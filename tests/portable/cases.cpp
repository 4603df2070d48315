// A case for each way of ending. GoogleTest is compiled in, since no platform's packages have it for another.
#include "src/gtest-all.cc"
#include "src/gtest_main.cc"

#include <cstdlib>

extern "C" int hipGetDeviceCount(int *);

TEST(Ends, Passes) {}
TEST(Ends, Fails) { EXPECT_EQ(1, 2) << "planted"; }
TEST(Ends, Skips) { GTEST_SKIP() << "not today"; }
TEST(Ends, Crashes) { *static_cast<volatile int *>(nullptr) = 1; }
TEST(Ends, Aborts) { std::abort(); }
TEST(Ends, ExitsEarly) { std::exit(0); }
TEST(Ends, PassesAfterThose) {}

TEST(Card, IsTheOnlyOneInSight) {
  int count = 0;
  EXPECT_EQ(hipGetDeviceCount(&count), 0);
  EXPECT_EQ(count, 1);
}

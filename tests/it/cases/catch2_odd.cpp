// Cases with odd names and odd output, for Catch2 2 and 3. MANY adds that many trivial ones, of which one crashes.
#ifdef VERSION_3
#include <catch2/catch_get_random_seed.hpp>
#include <catch2/catch_test_macros.hpp>
#define SEED Catch::getSeed()
#else
#include <catch2/catch.hpp>
#define SEED Catch::rngSeed()
#endif
#include <csignal>
#include <iostream>
#include <sys/wait.h>
#include <unistd.h>

static int banner = printf("Using device 0: ");

TEST_CASE("two\nlines", "[name]") { SECTION("and\nmore") {} }
TEST_CASE("bell\a", "[name]") {}
TEST_CASE("5 \xB5s", "[name]") {}
TEST_CASE("5 \xB5s\nagain", "[name]") {}
TEST_CASE("spelt \\xB5", "[name]") {}
TEST_CASE("5 µs", "[name]") {}

TEST_CASE("prints a tag", "[output]") { printf("  <Failure type=\"x\"/>\n<FatalErrorCondition/>\n"); }
TEST_CASE("prints a report", "[output]") {
  printf("  <TestCase name=\"a\" filename=\"f\" line=\"1\">\n    <OverallResult success=\"true\"/>\n  </TestCase>\n");
  FAIL("after the report");
}
TEST_CASE("has a child that crashes", "[output]") {
  if (fork() == 0) raise(SIGSEGV);
  wait(nullptr);
}

TEST_CASE("aborts", "[dies]") { std::cerr << "said before the abort\n"; abort(); }
TEST_CASE("hangs", "[dies]") { std::cerr << "said before the hang\n"; pause(); }

TEST_CASE("dislikes one seed", "[seed]") { CHECK(SEED != 77); }
TEST_CASE("shows its seed", "[seed]") { FAIL("its seed is " << SEED << "."); }

static int many = [] {
  for (int n = 0; n < atoi(getenv("MANY") ? getenv("MANY") : "0"); n++) {
    auto *name = new std::string("c" + std::to_string(n * 7919 % 100003));
    void (*body)() = n == 500 ? +[] { abort(); } : +[] {};
    Catch::AutoReg(Catch::makeTestInvoker(body), CATCH_INTERNAL_LINEINFO, Catch::StringRef(), {*name, "[many]"});
  }
  return 0;
}();

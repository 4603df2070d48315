// The same cases for Catch2 2 and 3. Each one that begins adds its name to the file that RAN names.
#ifdef VERSION_3
#include <catch2/catch_test_macros.hpp>
#else
#include <catch2/catch.hpp>
#endif
#include <csignal>
#include <fstream>
#include <iostream>
#include <unistd.h>

static void ran(const std::string &name) { std::ofstream(getenv("RAN"), std::ios::app) << name << "\n"; }

#define CASE(name, tags, ...) TEST_CASE(name, tags) { ran(name); __VA_ARGS__; }

CASE("passes", "[fast][two words]", printf("<b> raw & unflushed"))
CASE("fails", "[fast]", std::cout << "said <by> the case\n"; SECTION("inner") { INFO("a note"); CHECK(1 + 1 < 2); })
CASE("crashes", "[trouble]", raise(SIGSEGV))
CASE("exits", "[trouble]", exit(0))
CASE("hangs", "[.][trouble]", pause())
CASE("is hidden", "[.slow]", )
CASE("may fail", "[!mayfail]", FAIL("known"))
CASE("may fail but passes", "[!mayfail]", SUCCEED())
CASE("should fail", "[!shouldfail]", FAIL("known"))
CASE("should fail but passes", "[!shouldfail]", SUCCEED())
CASE("a, b [c] \"d\" \\e <f> ~g/../h", "", )
CASE("star*", "", )
CASE("stars", "", )
CASE("*", "", )
CASE("#hash", "", )
CASE("-dash", "", )
CASE("a name that is far too long for one line of the listing of version two, so that it is wrapped there",
     "[a-long-tag-of-many-letters][another-long-tag-of-many-letters][the last tag on this line wraps]", )
#ifdef VERSION_3
CASE("skips", "", SKIP("needs two cards"))
#endif

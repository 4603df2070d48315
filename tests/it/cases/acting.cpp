// A GoogleTest or Catch2 program whose cases each run `act.sh`, which lies beside it, with the case's name, the number of
// the process and the program's arguments. Called `NAMETests`, it has only the case NAME.
#include <cstdlib>
#include <string>
#include <unistd.h>
#ifdef VERSION_3
#include <catch2/catch_test_macros.hpp>
#else
#include <gtest/gtest.h>
#endif

static std::string folder, file, arguments;

static bool act(const std::string &name) {
    return std::system(("exec sh '" + folder + "/act.sh' " + name + " " + std::to_string(getpid()) + arguments).c_str()) == 0;
}

// Catch2 brings its own `main`, so the arguments are taken from the loader.
static char **argv;
__attribute__((constructor(101))) static void keep_arguments(int, char **given) { argv = given; }

static const bool has_read_arguments = [] {
    std::string path = argv[0];
    size_t slash = path.rfind('/');
    folder = path.substr(0, slash), file = path.substr(slash + 1);
    for (char **word = argv + 1; *word; word++)
        if (std::string(*word).find('\'') == std::string::npos) arguments += std::string(" '") + *word + "'";
    return true;
}();

#ifdef VERSION_3
#define CASE(name) TEST_CASE(#name) { CHECK(act(#name)); }
CASE(alpha)
CASE(beta)
CASE(delta)
CASE(gamma)
CASE(iota)
CASE(kappa)
CASE(omega)
CASE(sigma)
#else
struct Case : testing::Test {
    std::string name;
    explicit Case(std::string name) : name(name) {}
    void TestBody() override { EXPECT_TRUE(act(name)); }
};

int main(int argc, char **argv) {
    testing::InitGoogleTest(&argc, argv);
    for (std::string name : {"alpha", "beta", "delta", "gamma", "iota", "kappa", "omega", "sigma"})
        if (file == "Tests" || file == name + "Tests")
            testing::RegisterTest("T", name.c_str(), nullptr, nullptr, __FILE__, __LINE__, [=] { return new Case(name); });
    return RUN_ALL_TESTS();
}
#endif

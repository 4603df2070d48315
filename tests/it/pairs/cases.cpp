// A GoogleTest program whose cases are the lines of the file `cases` beside it. Each takes its step, as steps.c says.
#include <fstream>
#include <gtest/gtest.h>

extern "C" int act(const char *suite, const char *name);

struct Case : testing::Test {
  std::string folder, name;
  Case(std::string folder, std::string name) : folder(folder), name(name) {}

  void TestBody() override {
    int outcome = act(folder.c_str(), name.c_str());
    if (outcome == 77) GTEST_SKIP();
    ASSERT_EQ(outcome, 0);
  }
};

int main(int argc, char **argv) {
  std::string program = argv[0], folder = program.substr(0, program.rfind('/'));
  std::ifstream cases(folder + "/cases");
  for (std::string name; getline(cases, name);) {
    size_t dot = name.find('.');
    testing::RegisterTest(name.substr(0, dot).c_str(), name.substr(dot + 1).c_str(), nullptr, nullptr, "cases", 1,
                          [=]() -> Case * { return new Case(folder, name); });
  }
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}

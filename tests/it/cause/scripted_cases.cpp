// A GoogleTest program whose cases are listed in the file PROGRAM.cases, a line `NAME COMMAND` for each.
//
// A case passes if its shell command does. The command `export NAME` sets a variable for the later cases of the process.
// After `export LEAK`, the program fails as it exits.
#include <cstdlib>
#include <fstream>
#include <gtest/gtest.h>

struct Scripted : testing::Test {
  std::string command;
  explicit Scripted(std::string command) : command(command) {}
  void TestBody() override {
    fflush(stdout);
    if (command.rfind("export ", 0) == 0)
      setenv(command.c_str() + 7, "1", 1);
    else if (system(command.c_str()) != 0)
      ADD_FAILURE();
  }
};

int main(int argc, char **argv) {
  testing::InitGoogleTest(&argc, argv);
  std::ifstream list(std::string(argv[0]) + ".cases");
  for (std::string name, command; list >> name >> std::ws && getline(list, command);)
    testing::RegisterTest("all", name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [=]() -> Scripted * { return new Scripted(command); });
  return RUN_ALL_TESTS() | (getenv("LEAK") ? 23 : 0);
}

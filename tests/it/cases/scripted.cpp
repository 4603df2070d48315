// A GoogleTest program whose cases come from a file, so that one build serves every test.
//
// PROGRAM.cases has a line for each case, `Suite.Case [ACTION [TEXT]]`, and lines that start with `!` for the program
// as a whole. Each case that begins adds `Suite.Case PID CARDS` to PROGRAM.ran.
#include <csignal>
#include <dlfcn.h>
#include <fcntl.h>
#include <fstream>
#include <gtest/gtest.h>
#include <map>
#include <unistd.h>

static std::string program;
// The arguments that GoogleTest has left, each in quotes.
static std::string arguments;
static std::map<std::string, std::string> options;
static bool spoiled;
// A kernel has made an illegal access, which only the cases that use the device notice.
static bool strayed;
static bool is_set;

template <class... Arguments> static int hip(const char *name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

static const char *hip_error(int status) {
  return reinterpret_cast<const char *(*)(int)>(dlsym(RTLD_DEFAULT, "hipGetErrorString"))(status);
}

// Whether this is the first time that any process has asked for this case.
static bool first_time(const std::string &name) {
  return open((program + "." + name).c_str(), O_CREAT | O_EXCL | O_CLOEXEC, 0600) >= 0;
}

struct Scripted : testing::Test {
  std::string name, action, text;
  Scripted(std::string name, std::string action, std::string text) : name(name), action(action), text(text) {}

  static void SetUpTestSuite() {
    std::string suite = testing::UnitTest::GetInstance()->current_test_suite()->name();
    if (options["set-up-crashes"] == suite) abort();
    if (options["set-up-fails"] == suite) FAIL() << "no fixture";
  }

  static void TearDownTestSuite() {
    std::string suite = testing::UnitTest::GetInstance()->current_test_suite()->name();
    if (options["tear-down-fails"] == suite) FAIL() << "dirty fixture";
  }

  void note_start() {
    static int log = open((program + ".ran").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    const char *cards = getenv("ROCR_VISIBLE_DEVICES");
    dprintf(log, "%s %d %s\n", name.c_str(), getpid(), cards ? cards : "all");
  }

  // Takes TEXT MiB of the card for a moment. If there is no room, it fails, skips itself, or says so and passes.
  void allocate() {
    void *block;
    int status = hip("hipMalloc", &block, size_t(stoul(text)) << 20);
    if (status && action == "take-or-skip") GTEST_SKIP() << "too big for me";
    if (status && action == "take-or-pass") return void(puts("Out of memory"));
    if (action == "take-or-pass") first_time(name);
    ASSERT_FALSE(status) << hip_error(status);
    if (stoul(text) > 1000) usleep(300000);
    hip("hipFree", block);
  }

  void TestBody() override {
    if (action == "die") { EXPECT_DEATH(abort(), ""); }
    note_start();
    ASSERT_FALSE(spoiled) << "hipErrorIllegalAddress";
    if (action == "fail") FAIL() << text;
    if (action == "fail-oddly") { ASSERT_TRUE(true); GTEST_MESSAGE_("odd", testing::TestPartResult::kNonFatalFailure); }
    if (action == "skip") GTEST_SKIP() << text;
    if (action == "say" || action == "say-and-fail" || action == "say-and-crash") fprintf(stderr, "%s\n", text.c_str());
    if (action == "say-and-fail") FAIL();
    if (action == "crash" || action == "say-and-crash") raise(SIGSEGV);
    if (action == "exit") exit(0);
    if (action == "hang") pause();
    if (action == "run") ASSERT_EQ(system((text + arguments).c_str()), 0);
    if (action == "spoil") { spoiled = true; FAIL() << "hipErrorIllegalAddress"; }
    if (action == "stray" || action == "stray-and-fail") strayed = true;
    if (action == "stray-and-fail") FAIL() << "wrong sum";
    if (action == "use") ASSERT_FALSE(strayed) << text;
    if (action == "set") is_set = true;
    if (action == "need") ASSERT_TRUE(is_set);
    if (action == "show-seed") FAIL() << "its seed is " << testing::UnitTest::GetInstance()->random_seed() << ".";
    if (action == "flood") for (int i = 0; i < 10000; i++) puts(std::string(1023, 'x').c_str());
    if (action == "abort-at-exit") atexit(abort);
    if (action == "fail-then-pass" && first_time(name)) FAIL();
    if (action == "fail-then-skip") { if (first_time(name)) FAIL(); GTEST_SKIP(); }
    if (action.find("take") == 0) allocate();
  }
};

struct Global : testing::Environment {
  void SetUp() override {
    if (options.count("global-skip")) GTEST_SKIP() << options["global-skip"];
    if (options.count("global-fail")) FAIL() << options["global-fail"];
  }
};

int main(int argc, char **argv) {
  program = argv[0];
  std::ifstream script(program + ".cases");
  for (std::string line; getline(script, line);) {
    std::istringstream words(line);
    std::string name, action, text;
    words >> name;
    if (name[0] == '!') {
      getline(words >> std::ws, options[name.substr(1)]);
      continue;
    }
    getline(words >> action >> std::ws, text);
    size_t dot = name.find('.');
    testing::RegisterTest(name.substr(0, dot).c_str(), name.substr(dot + 1).c_str(), nullptr, nullptr, "f.cpp", 1,
                          [=]() -> Scripted * { return new Scripted(name, action, text); });
  }
  puts("A banner.\n  with an indented line");
  fputs(options["prints"].c_str(), stdout);
  if (options.count("shuffles")) testing::GTEST_FLAG(shuffle) = true;
  testing::InitGoogleTest(&argc, argv);
  for (int i = 1; i < argc; i++) arguments += " '" + std::string(argv[i]) + "'";
  testing::AddGlobalTestEnvironment(new Global);
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  bool lists = testing::GTEST_FLAG(list_tests);
  const char *cards = getenv("ROCR_VISIBLE_DEVICES");
  if (lists && options.count("notes-listing")) std::ofstream(program + ".listed") << (cards ? cards : "all");
  auto &listeners = testing::UnitTest::GetInstance()->listeners();
  if (options.count("quiet")) delete listeners.Release(listeners.default_result_printer());
  if (options.count("filter")) testing::GTEST_FLAG(filter) = options["filter"];
  if (options.count("handler")) signal(SIGSEGV, [](int) { _exit(0); });
  if (options.count("dies-at-start") && !lists) return puts(options["dies-at-start"].c_str()), 1;
  if (options.count("cannot-list")) return puts(options["cannot-list"].c_str()), 1;
  int status = RUN_ALL_TESTS();
  return options.count("leaks") && !lists ? 23 : status;
}

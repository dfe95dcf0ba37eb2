#include <gtest/gtest.h>

#include <csignal>
#include <fstream>

namespace library {
char *copy_name(const char *);
void remember(const char *);
}  // namespace library

TEST(Names, Freed) {
  SCOPED_TRACE("a trace");
  RecordProperty("property", "value");
  delete[] library::copy_name("freed");
}
TEST(Names, Lost) { library::remember("lost"); }

TEST(Bad, Crashes) { raise(SIGSEGV); }
TEST(Bad, FailsWhenRepeated) {
  static int runs;
  EXPECT_LT(++runs, 3);
}
TEST(Bad, Skips) { GTEST_SKIP() << "no card here"; }
TEST(Bad, DISABLED_Off) {}

struct Unready : testing::Test {
  static void SetUpTestSuite() { ADD_FAILURE() << "no data"; }
};
TEST_F(Unready, NeverRuns) {}

TEST(Files, UseTheirFolder) {
  EXPECT_TRUE(std::ifstream("data/greeting.txt").good());
  EXPECT_TRUE(std::ofstream("data/written.txt").good());
}

TEST(DeathTest, Aborts) { EXPECT_DEATH(abort(), ""); }

struct Sizes : testing::TestWithParam<int> {
  static void SetUpTestSuite() { shared = new int[1000]; }
  static void TearDownTestSuite() { delete[] shared; }
  static inline int *shared;
};
TEST_P(Sizes, LosesSome) {
  if (GetParam()) library::remember("lost");
}
INSTANTIATE_TEST_SUITE_P(Two, Sizes, testing::Values(0, 1));

template <class T>
struct Typed : testing::Test {};
TYPED_TEST_SUITE(Typed, testing::Types<int>);
TYPED_TEST(Typed, Works) {}

TEST(Peak, Brief) {
  char *volatile scratch = new char[8 << 20];
  delete[] scratch;
}

struct Device : testing::Environment {
  void SetUp() override {
    if (getenv("NO_DEVICE")) GTEST_SKIP() << "no device";
    [[maybe_unused]] void *volatile once = malloc(1000);
  }
};

int main(int count, char **arguments) {
  puts("A main of its own");
  getenv("DROP_ARGUMENTS") ? testing::InitGoogleTest() : testing::InitGoogleTest(&count, arguments);
  testing::AddGlobalTestEnvironment(new Device);
  return RUN_ALL_TESTS();
}

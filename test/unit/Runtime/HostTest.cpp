//===- HostTest.cpp - The host's cores and instruction sets ---------------===//

#include "VTC/Runtime/Host.h"

#include "TestProgram.h"

#include <fstream>
#include <numeric>
#include <random>
#include <sched.h>
#include <thread>

namespace vtc::runtime {
namespace {

using testing::Optional;

/// The files of a made-up machine.
class Quota : public testing::Test {
protected:
  void write(const std::string &path, const std::string &contents) {
    std::filesystem::create_directories((root.path / path).parent_path());
    std::ofstream(root / path) << contents << "\n";
  }

  void writeVersion1(const std::string &group, int microseconds) {
    write(group + "/cpu.cfs_quota_us", concat(microseconds));
    write(group + "/cpu.cfs_period_us", "100000");
  }

  std::optional<double> find() const { return findCoreQuota(root.path); }

  TemporaryFolder root;
};

TEST_F(Quota, ThereIsNoneWithoutControlGroups) {
  EXPECT_EQ(find(), std::nullopt);
}

TEST_F(Quota, TheStrictestAncestorCounts) {
  write("proc/self/mountinfo", "30 1 0:26 / /cg rw shared:4 - cgroup2 none rw");
  write("proc/self/cgroup", "0::/pods/one/task");
  write("cg/pods/one/task/cpu.max", "max 100000");
  write("cg/pods/two/cpu.max", "10000 100000");
  EXPECT_EQ(find(), std::nullopt);
  write("cg/pods/one/cpu.max", "400000 100000");
  EXPECT_THAT(find(), Optional(4));
  write("cg/pods/cpu.max", "125000 50000");
  EXPECT_THAT(find(), Optional(2.5));
}

TEST_F(Quota, AContainerSeesItsOwnGroupAtTheTop) {
  write("proc/self/mountinfo", "30 1 0:26 / /cg rw - cgroup2 none rw");
  write("proc/self/cgroup", "0::/");
  write("cg/cpu.max", "300000 100000");
  EXPECT_THAT(find(), Optional(3));
}

TEST_F(Quota, Version1MayBeMountedFromPartWayDown) {
  write("proc/self/mountinfo",
        "31 1 0:27 /box /cg/set rw - cgroup cgroup rw,cpuset\n"
        "32 1 0:28 /box /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
        "33 1 0:29 / /cg/unified rw - cgroup2 cgroup2 rw");
  write("proc/self/cgroup", "3:cpuset:/box\n2:cpu,cpuacct:/box/job\n0::/");
  writeVersion1("cg/set", 1000);
  writeVersion1("cg/cpu/job", -1);
  writeVersion1("cg/cpu", 600000);
  EXPECT_THAT(find(), Optional(6));
  writeVersion1("cg/cpu/job", 150000);
  EXPECT_THAT(find(), Optional(1.5));
}

TEST(Cores, TheAffinityMaskBoundsThem) {
  std::jthread([] {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(sched_getcpu(), &mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof mask, &mask), 0);
    EXPECT_EQ(countUsableCores(), 1U);
  });
}

TEST(Cores, LeavingOneKeepsTheAffinityMask) {
  cpu_set_t before, after;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  if (CPU_COUNT(&before) < 2)
    GTEST_SKIP() << "there is only one core";
  // The system may move the thread back at any time, but not every time.
  constexpr int kTries = 100;
  int moves = 0;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    int core = sched_getcpu();
    leaveCores(std::vector{-1, core, CPU_SETSIZE});
    moves += sched_getcpu() != core;
  }
  EXPECT_GT(moves, kTries / 2);

  std::vector<int> all(CPU_SETSIZE);
  std::iota(all.begin(), all.end(), 0);
  leaveCores(all);
  ASSERT_EQ(sched_getaffinity(0, sizeof after, &after), 0);
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

std::vector<uint8_t> getNativeCode() {
  TestProgram program;
  program.output(program.constant(1));
  return unwrap(program.build()).getProgram().code;
}

TEST(Requirements, EveryMissingFeatureIsNamed) {
  CPURequirements needs = unwrap(CPURequirements::read(getNativeCode()));
  EXPECT_THAT(needs.checkHost(), IsOk());
  needs.features = {"warp", "drive"};
  EXPECT_THAT(needs.checkHost(), FailsWith("a processor with warp, drive;"));
}

TEST(Requirements, DamagedCodeIsNeverReadOutOfBounds) {
  const std::vector<uint8_t> code = getNativeCode();
  EXPECT_THAT(CPURequirements::read(std::span(code).first(10)).getStatus(),
              FailsWith("no shared object"));
  std::mt19937 random(0);
  for (int round = 0; round < 200; ++round) {
    // The section headers are at the end.
    std::vector<uint8_t> damaged = code;
    for (int byte = 0; byte < 200; ++byte)
      damaged[damaged.size() - 1 - random() % 2048] = random();
    damaged.resize(damaged.size() - random() % 512);
    EXPECT_THAT(CPURequirements::read(damaged).getStatus(), IsOk());
  }
}

} // namespace
} // namespace vtc::runtime

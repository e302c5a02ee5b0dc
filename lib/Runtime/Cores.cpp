//===- Cores.cpp - The cores that the process may use ---------------------===//

#include "VTC/Runtime/Host.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sched.h>
#include <unistd.h>

namespace vtc::runtime {

namespace fs = std::filesystem;

static bool listsCPU(const std::string &controllers) {
  return concat(',', controllers, ',').find(",cpu,") != std::string::npos;
}

/// The process's group in the unified hierarchy, or in that of version 1 which
/// has the CPU controller.
static std::optional<fs::path> findGroup(const std::string &root,
                                         bool isUnified) {
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string number, controllers, path;
       std::getline(file, number, ':') &&
       std::getline(file, controllers, ':') && std::getline(file, path);)
    if (isUnified ? controllers.empty() : listsCPU(controllers))
      return path;
  return std::nullopt;
}

/// A group without a quota has "max" or -1 there.
static std::optional<double> readQuota(const fs::path &group, bool isUnified) {
  int64_t quota = 0, period = 0;
  if (isUnified) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0)
    return std::nullopt;
  return double(quota) / double(period);
}

std::optional<double> findCoreQuota(const std::string &root) {
  std::optional<double> least;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // The fields are those of proc_pid_mountinfo(5).
    std::istringstream fields(line);
    std::string skipped, top, mountPoint, type, options;
    fields >> skipped >> skipped >> skipped >> top >> mountPoint;
    while (fields >> skipped && skipped != "-")
      continue;
    fields >> type >> skipped >> options;
    bool isUnified = type == "cgroup2";
    if (!isUnified && (type != "cgroup" || !listsCPU(options)))
      continue;
    std::optional<fs::path> group = findGroup(root, isUnified);
    if (!group)
      continue;

    // A container may see only the part of the hierarchy below `top`.
    fs::path folder = root + mountPoint;
    for (const fs::path &name : "." / group->lexically_relative(top)) {
      if (name == "..")
        break;
      folder /= name;
      if (std::optional<double> quota = readQuota(folder, isUnified))
        least = std::min(*quota, least.value_or(*quota));
    }
  }
  return least;
}

unsigned countUsableCores() {
  // One set holds only 1024 processors.
  cpu_set_t mask[8];
  int64_t cores = sched_getaffinity(0, sizeof mask, mask) == 0
                      ? CPU_COUNT_S(sizeof mask, mask)
                      : sysconf(_SC_NPROCESSORS_ONLN);
  // A group that outruns its quota is stopped for the rest of the period, so a
  // fraction of a core is better left unused.
  if (std::optional<double> quota = findCoreQuota())
    cores = std::min(cores, int64_t(*quota));
  return std::max<int64_t>(cores, 1);
}

void leaveCores(std::span<const int> taken) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return;
  cpu_set_t free = allowed;
  for (int core : taken)
    if (core >= 0 && core < CPU_SETSIZE)
      CPU_CLR(core, &free);
  if (CPU_COUNT(&free) > 0 && sched_setaffinity(0, sizeof free, &free) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

} // namespace vtc::runtime

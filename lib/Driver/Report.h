//===- Report.h - The JSON report and its summary ---------------*- C++ -*-===//

#ifndef VTC_LIB_DRIVER_REPORT_H
#define VTC_LIB_DRIVER_REPORT_H

#include "Limits.h"
#include "VTC/Driver/Numerics.h"
#include "VTC/Driver/Signature.h"
#include "VTC/Runtime/Device.h"

#include <nlohmann/json_fwd.hpp>

namespace vtc::driver {

/// The compiler's report, with what a command finds out. Whatever is added is
/// also summed up on the standard output.
class Report {
public:
  explicit Report(const runtime::format::ProgramT &program);
  ~Report();

  void printPlan() const;
  void addDevice(const runtime::Device &device);
  /// Takes the chains that fit the device.
  void addChains(std::span<const runtime::Launch> chains);

  void addOutput(const std::string &name, const runtime::Tensor &tensor);
  /// Returns whether the output matches.
  bool addComparedOutput(const std::string &name, const runtime::Tensor &tensor,
                         const Comparison &comparison, double tolerance);

  /// `counters` has an entry for each stage of `launches` that is not empty.
  void addSimulation(std::span<const runtime::Launch> launches,
                     std::span<const vtc_sim_counters> counters);

  void addRunTimes(std::vector<double> seconds);
  void addPeakResidentBytes(int64_t bytes);

  /// The times of some runs, and the limits just after them.
  struct Turn {
    std::vector<double> seconds;
    Limits limits;
  };
  void addTurns(std::vector<Turn> turns);

  /// Takes each kernel's seconds in each run, and returns their medians.
  std::vector<double> addKernelTimes(std::vector<std::vector<double>> seconds);
  void addLimits(const Limits &limits);
  /// Sets each kernel's time against what arithmetic or traffic alone would
  /// take, whichever is more.
  void addShares(const Limits &limits);
  /// The slowest first.
  void printKernelTimes() const;

  const nlohmann::json &getKernels() const;

  /// Does nothing if `path` is empty.
  runtime::Status write(const std::string &path) const;

private:
  nlohmann::json &getChain(const runtime::format::ChainT &chain);

  const runtime::format::ProgramT &program;
  std::unique_ptr<nlohmann::json> json;
};

/// The report of `inspect`.
std::string toJSON(const Signature &signature);

} // namespace vtc::driver

#endif // VTC_LIB_DRIVER_REPORT_H

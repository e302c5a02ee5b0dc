//===- Report.cpp - The JSON report and its summary -----------------------===//

#include "Report.h"

#include "VTC/Driver/Buffers.h"
#include "VTC/Driver/CommandLine.h"
#include "VTC/Runtime/Artifact.h"

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

namespace vtc::driver {

using namespace runtime;
using Json = nlohmann::json;

/// Makes `value` an object, whatever the artifact held there.
static Json &asObject(Json &value) {
  if (!value.is_object())
    value = Json::object();
  return value;
}

static double getNumber(const Json &object, const char *key) {
  auto found = object.find(key);
  return found != object.end() && found->is_number() ? found->get<double>() : 0;
}

static bool sharesLaunch(const Json &kernel) {
  return kernel.contains("shares_launch");
}

/// Without chains.
static size_t countLaunches(const Json &kernels) {
  return kernels.size() -
         std::count_if(kernels.begin(), kernels.end(), sharesLaunch);
}

Report::Report(const format::ProgramT &program)
    : program(program),
      json(std::make_unique<Json>(
          Json::parse(program.report, nullptr, /*allow_exceptions=*/false))) {
  Json &report = asObject(*json);
  report["target"] = getName(program.target);
  asObject(report["movement"]);

  Json &kernels = report["kernels"];
  if (!kernels.is_array() || kernels.size() != program.kernels.size())
    kernels = Json::array_t(program.kernels.size());
  for (size_t index = 0; index < kernels.size(); ++index) {
    Json &kernel = asObject(kernels[index]);
    kernel["name"] = program.kernels[index]->name;
    Json &entries = kernel["entries"] = Json::array();
    for (const auto &stage : program.kernels[index]->stages)
      entries.push_back(stage->entry);
    if (index > 0 && sharesLaunch(kernel))
      entries = kernels[index - 1]["entries"];
    if (!kernel["kind"].is_string())
      kernel["kind"] = "unknown";
  }

  Json &chains = report["chains"];
  if (!chains.is_array() || chains.size() != program.chains.size())
    chains = Json::array_t(program.chains.size());
  size_t launches = countLaunches(kernels);
  for (const auto &chain : program.chains)
    launches -= chain->numKernels - 1;
  report["launches"] = launches;
}

Report::~Report() = default;

void Report::printPlan() const {
  const Json &report = *json, &kernels = report["kernels"];
  auto isCopy = [](const Json &kernel) { return kernel["kind"] == "copy"; };
  std::printf("%s: %.0f of %.0f movement operators eliminated; kernels: %zu, "
              "of which copies: %td; arena: %.0f bytes\n",
              report["target"].get<std::string>().c_str(),
              getNumber(report["movement"], "eliminated"),
              getNumber(report["movement"], "total"), kernels.size(),
              std::count_if(kernels.begin(), kernels.end(), isCopy),
              getNumber(report, "arena_bytes"));
  if (report["launches"] != kernels.size())
    std::printf("launches: %.0f, of which chains: %zu\n",
                getNumber(report, "launches"), program.chains.size());
}

Json &Report::getChain(const format::ChainT &chain) {
  auto found = std::ranges::find(program.chains, &chain,
                                 &std::unique_ptr<format::ChainT>::get);
  return asObject((*json)["chains"][found - program.chains.begin()]);
}

void Report::addChains(std::span<const Launch> chains) {
  for (const auto &chain : program.chains)
    getChain(*chain)["fits"] = false;
  size_t launches = countLaunches((*json)["kernels"]);
  for (const Launch &launch : chains) {
    getChain(*launch.chain)["fits"] = true;
    launches -= launch.chain->numKernels - 1;
  }
  (*json)["launches"] = launches;
}

void Report::addDevice(const Device &device) {
  (*json)["device"] = device.getName();
  std::printf("device: %s\n", device.getName().c_str());
}

/// Starts a line about the output, and returns its entry in the report.
static Json &beginOutput(Json &report, const std::string &name,
                         const Tensor &tensor) {
  std::string type = describeType(tensor.type, tensor.shape);
  Json &outputs = report["outputs"];
  if (!outputs.is_array())
    outputs = Json::array();
  std::printf("output %zu ('%s'): %s", outputs.size(),
              escapeControls(name).c_str(), type.c_str());
  return outputs.emplace_back(Json{{"name", name}, {"type", type}});
}

void Report::addOutput(const std::string &name, const Tensor &tensor) {
  beginOutput(*json, name, tensor);
  std::printf("\n");
}

bool Report::addComparedOutput(const std::string &name, const Tensor &tensor,
                               const Comparison &comparison, double tolerance) {
  bool matches = comparison.error <= tolerance;
  beginOutput(*json, name, tensor)
      .update({{"error", comparison.error},
               {"tolerance", tolerance},
               {"matches", matches}});
  std::printf(" %s: error %.3g, tolerance %.3g%s%s\n",
              matches ? "matches" : "DIFFERS", comparison.error, tolerance,
              matches ? "" : "; ", matches ? "" : comparison.worst.c_str());
  return matches;
}

static Json sum(std::span<const vtc_sim_counters> launches) {
  using Counters = vtc_sim_counters;
  constexpr std::pair<const char *, uint64_t Counters::*> kFields[] = {
      {"global_read_bytes", &Counters::global_read_bytes},
      {"global_write_bytes", &Counters::global_write_bytes},
      {"global_sectors", &Counters::global_sectors},
      {"global_used_bytes", &Counters::global_used_bytes},
      {"shared_bank_conflicts", &Counters::shared_bank_conflicts},
      {"warp_instructions", &Counters::warp_instructions},
      {"tensor_core_instructions", &Counters::tensor_core_instructions}};
  Json sums;
  for (auto [key, field] : kFields) {
    uint64_t total = 0;
    for (const Counters &launch : launches)
      total += launch.*field;
    sums[key] = total;
  }
  return sums;
}

void Report::addSimulation(std::span<const Launch> launches,
                           std::span<const vtc_sim_counters> counters) {
  const Json &total = (*json)["simulated"] = sum(counters);
  std::printf("simulated: %.0f bytes read, %.0f written; %.0f warp "
              "instructions, %.0f on tensor cores\n",
              getNumber(total, "global_read_bytes"),
              getNumber(total, "global_write_bytes"),
              getNumber(total, "warp_instructions"),
              getNumber(total, "tensor_core_instructions"));

  size_t index = 0;
  auto launch = launches.begin();
  for (auto stages : splitByLaunch(launches, counters)) {
    const format::ChainT *chain = launch++->chain;
    (chain ? getChain(*chain) : (*json)["kernels"][index])["simulated"] =
        sum(stages);
    index += chain ? chain->numKernels : 1;
  }
}

/// Sorts `values`.
static double getMedian(std::vector<double> &values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

void Report::addRunTimes(std::vector<double> seconds) {
  double median = getMedian(seconds) * 1e3;
  double least = seconds.front() * 1e3, most = seconds.back() * 1e3;
  json->update({{"median_ms", median},
                {"min_ms", least},
                {"max_ms", most},
                {"runs", seconds.size()}});
  std::printf("median %.4g ms (%.4g to %.4g); runs: %zu\n", median, least, most,
              seconds.size());
}

void Report::addTurns(std::vector<Turn> turns) {
  std::vector<double> flops, bytes;
  for (Turn &turn : turns) {
    double seconds = getMedian(turn.seconds);
    (*json)["turns"].push_back(
        {{"median_ms", seconds * 1e3},
         {"flops_per_second", turn.limits.flopsPerSecond},
         {"bytes_per_second", turn.limits.bytesPerSecond}});
    flops.push_back(seconds * turn.limits.flopsPerSecond);
    bytes.push_back(seconds * turn.limits.bytesPerSecond);
  }
  std::printf("in the time of a run, the limits allow %.4g GFLOP or %.4g MB; "
              "turns: %zu\n",
              getMedian(flops) / 1e9, getMedian(bytes) / 1e6, turns.size());
}

void Report::addPeakResidentBytes(int64_t bytes) {
  (*json)["peak_resident_bytes"] = bytes;
  std::printf("peak resident memory: %.1f MiB\n", double(bytes) / (1 << 20));
}

std::vector<double>
Report::addKernelTimes(std::vector<std::vector<double>> seconds) {
  std::vector<double> medians;
  for (std::vector<double> &times : seconds) {
    Json &kernel = (*json)["kernels"][medians.size()];
    kernel["measured_us"] = medians.emplace_back(getMedian(times)) * 1e6;
    kernel["fastest_us"] = times.front() * 1e6;
  }
  return medians;
}

void Report::addLimits(const Limits &limits) {
  (*json)["limits"] = {{"flops_per_second", limits.flopsPerSecond},
                       {"bytes_per_second", limits.bytesPerSecond}};
  std::printf("limits: FMA peak %.1f GFLOP/s, memory bandwidth %.1f GB/s\n",
              limits.flopsPerSecond / 1e9, limits.bytesPerSecond / 1e9);
}

void Report::addShares(const Limits &limits) {
  Json &kernels = (*json)["kernels"];
  for (size_t index = 0; index < kernels.size();) {
    Json &kernel = kernels[index];
    // The time of a launch is that of its first kernel.
    double arithmetic = 0, traffic = 0;
    do {
      arithmetic += getNumber(kernels[index], "flops") / limits.flopsPerSecond;
      traffic +=
          getNumber(kernels[index], "estimated_bytes") / limits.bytesPerSecond;
      ++index;
    } while (index < kernels.size() && sharesLaunch(kernels[index]));
    // Artifacts of older compilers do not count them.
    if (!kernel.contains("flops"))
      continue;
    kernel["limit"] = arithmetic > traffic ? "arithmetic" : "bandwidth";
    kernel["share_of_limit"] =
        std::max(arithmetic, traffic) * 1e6 / getNumber(kernel, "measured_us");
  }
}

static std::string getText(const Json &object, const char *key) {
  auto found = object.find(key);
  if (found == object.end() || !found->is_string())
    return "";
  return escapeControls(found->get<std::string>());
}

void Report::printKernelTimes() const {
  auto getTime = [](const Json *kernel) {
    return getNumber(*kernel, "measured_us");
  };
  std::vector<const Json *> kernels;
  double total = 0;
  for (const Json &kernel : getKernels())
    total += getTime(kernels.emplace_back(&kernel));
  std::ranges::sort(kernels, {}, [&](const Json *kernel) {
    return std::pair(-getTime(kernel), kernel);
  });

  std::printf("%11s %7s %12s %8s %8s  %-16s %-12s %s\n", "measured us",
              "of run", "estimated us", "GFLOP/s", "GB/s", "share of limit",
              "kind", "kernel");
  for (const Json *kernel : kernels) {
    double us = getTime(kernel);
    std::string limit = getText(*kernel, "limit"),
                node = getText(*kernel, "node");
    std::printf("%11.1f %6.1f%% %12.1f ", us, 100 * us / total,
                getNumber(*kernel, "estimated_us"));
    if (limit.empty())
      std::printf("%35s", "");
    else
      std::printf("%8.1f %8.1f  %4.0f%% %-10s",
                  getNumber(*kernel, "flops") / us / 1e3,
                  getNumber(*kernel, "estimated_bytes") / us / 1e3,
                  100 * getNumber(*kernel, "share_of_limit"), limit.c_str());
    std::printf(" %-12s %s%s\n", getText(*kernel, "kind").c_str(),
                getText(*kernel, "name").c_str(),
                node.empty() ? "" : concat(" (", node, ")").c_str());
  }
}

const Json &Report::getKernels() const { return json->at("kernels"); }

Status Report::write(const std::string &path) const {
  if (path.empty())
    return {};
  // The path may be the standard output.
  std::fflush(stdout);
  // A model's names need not be UTF-8.
  return writeFile(path, json->dump(2, ' ', /*ensure_ascii=*/false,
                                    Json::error_handler_t::replace) +
                             "\n");
}

static Json toJSON(const std::vector<Signature::Port> &ports) {
  Json list = Json::array();
  for (const Signature::Port &port : ports)
    list.push_back({{"name", port.name},
                    {"type", port.type.empty() ? Json() : Json(port.type)},
                    {"dims", port.dims ? Json(*port.dims) : Json()}});
  return list;
}

std::string toJSON(const Signature &signature) {
  Json report = {{"inputs", toJSON(signature.inputs)},
                 {"outputs", toJSON(signature.outputs)},
                 {"weight_inputs", toJSON(signature.weightInputs)},
                 {"data_files", signature.dataFiles},
                 {"header", signature.header},
                 {"metadata", signature.metadata}};
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

} // namespace vtc::driver

//===- Contender.cpp - A compiled model that is to be timed ---------------===//

#include "Contender.h"

#include "VTC/Driver/Buffers.h"

#include "llvm/ADT/STLExtras.h"

#include <chrono>

using namespace vtc::driver;
using namespace vtc::runtime;

namespace vtc::tuning {

Result<std::vector<Tensor>> Contender::computeOutputs() {
  VTC_TRY_ASSIGN(std::unique_ptr<Context> context, Context::create(model));
  VTC_TRY(context->bindShapes(getRefs(inputs)));
  VTC_TRY_ASSIGN(std::vector<Tensor> outputs, allocateOutputs(*context));
  VTC_TRY(context->runSanitized(getRefs(inputs), getRefs(outputs)));
  return outputs;
}

static double countSeconds(std::span<const vtc_sim_counters> stages) {
  double seconds = 0;
  for (const vtc_sim_counters &stage : stages)
    seconds += 1e-9 * static_cast<double>(stage.warp_instructions);
  return seconds;
}

/// From the counters of a whole `run`, and of a `profile` of `launches`.
static Times countInstructions(std::span<const vtc_sim_counters> run,
                               std::span<const Launch> launches,
                               std::span<const vtc_sim_counters> profile) {
  constexpr double kLaunchSeconds = 2e-6;
  Times times{{}, countSeconds(run) + kLaunchSeconds * double(run.size())};
  for (auto stages : splitByLaunch(launches, profile))
    times.kernelSeconds.push_back(countSeconds(stages));
  return times;
}

Result<Times> Contender::time() {
  if (simulatedTimes)
    return *simulatedTimes;
  VTC_TRY_ASSIGN(std::unique_ptr<Context> context, Context::create(model));
  VTC_TRY(context->bindShapes(getRefs(inputs)));
  std::vector<Tensor> placed = inputs;
  VTC_TRY_ASSIGN(std::vector<Tensor> outputs, placeBuffers(*context, placed));
  std::vector<TensorRef> in = getRefs(placed), out = getRefs(outputs);

  // Long enough to warm the caches, and short enough that the other contender
  // meets the same noise.
  auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(2);
  Times least{std::vector<double>(context->getLaunches().size(), INFINITY),
              INFINITY};
  do {
    // The simulator counts for all contenders together.
    model->getDevice().takeCounters();
    VTC_TRY_ASSIGN(double runSeconds, context->time(in, out));
    least.runSeconds = std::min(least.runSeconds, runSeconds);
    auto runCounters = model->getDevice().takeCounters();
    VTC_TRY_ASSIGN(std::vector<double> profile, context->profile(in, out));
    for (auto [best, seconds] : llvm::zip_equal(least.kernelSeconds, profile))
      best = std::min(best, seconds);
    if (auto counters = model->getDevice().takeCounters();
        counters && runCounters)
      return simulatedTimes.emplace(
          countInstructions(*runCounters, context->getLaunches(), *counters));
  } while (std::chrono::steady_clock::now() < end);

  // The first run also faults pages in. On the CPU, a run is no more than its
  // kernels.
  if (model->getProgram().target == Target::CPU)
    least.runSeconds = llvm::sum_of(least.kernelSeconds);
  return least;
}

} // namespace vtc::tuning

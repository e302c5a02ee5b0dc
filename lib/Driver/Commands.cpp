//===- Commands.cpp - The run and bench commands --------------------------===//

#include "VTC/Driver/Commands.h"

#include "Report.h"
#include "Trace.h"
#include "VTC/Driver/Buffers.h"
#include "VTC/Driver/Signature.h"
#include "VTC/Driver/TensorFile.h"
#include "VTC/Runtime/Host.h"

#include <chrono>
#include <filesystem>
#include <iostream>

namespace vtc::driver {

using namespace runtime;
namespace fs = std::filesystem;

Result<std::string> selectDriver(const CommandLine &line,
                                 const std::string &target) {
  if (!line.simulate)
    return std::string();
  setenv(VTC_SIM_DEVICE_VARIABLE, target.c_str(), /*replace=*/0);
  setenv(VTC_SIM_STRICT_VARIABLE, "1", /*replace=*/0);

  std::error_code error;
  fs::path library = fs::read_symlink("/proc/self/exe", error).parent_path() /
                     "../lib/vtc-sim/libcuda.so.1";
  if (const char *chosen = std::getenv("VTC_SIMULATOR"))
    library = fs::absolute(chosen, error);
  if (!fs::exists(library, error))
    return unavailable("the simulator is not at '",
                       library.lexically_normal().string(),
                       "'; set VTC_SIMULATOR to its path");
  return library.string();
}

static bool isSameFile(const fs::path &lhs, const fs::path &rhs) {
  std::error_code error;
  if (fs::exists(lhs, error))
    return fs::is_regular_file(lhs, error) && fs::equivalent(lhs, rhs, error);
  return fs::weakly_canonical(fs::absolute(lhs, error), error) ==
         fs::weakly_canonical(fs::absolute(rhs, error), error);
}

static std::string_view describeOutput(Command command) {
  if (command == Command::Tune)
    return "the tuning record";
  return command == Command::Explain ? "the page" : "the artifact";
}

/// Empty if there is to be no trace.
static std::string getTracePath(const CommandLine &line) {
  if (!line.profile || !line.trace.empty())
    return line.trace;
  return fs::path(line.model).stem().string() + ".trace.json";
}

Status checkWrittenFiles(const CommandLine &line,
                         const format::ProgramT &program) {
  std::map<std::string, std::string_view> taken = {{line.model, "the model"}};
  for (const auto &weight : program.weights)
    if (!weight->path.empty())
      taken.emplace(weight->path, "the weights of the model");
  if (!line.tuning.empty())
    taken.emplace(line.tuning, "the tuning record");
  using File = std::pair<std::string, std::string_view>;
  for (const auto &[path, role] :
       {File(line.artifact, describeOutput(line.command)),
        File(line.ptx, "the PTX"), File(line.report, "the report"),
        File(getTracePath(line), "the trace")}) {
    if (path.empty())
      continue;
    for (const auto &[other, contents] : taken)
      if (isSameFile(path, other))
        return invalidArgument(role, " would overwrite ", contents, ", '", path,
                               "'");
    taken.emplace(path, role);
  }
  return {};
}

Result<Artifact> openArtifact(const CommandLine &line) {
  VTC_TRY_ASSIGN(Artifact artifact,
                 Artifact::open(line.model, line.weightsFolder));
  VTC_TRY(checkWrittenFiles(line, artifact.getProgram()));
  Target target = artifact.getProgram().target;
  if (!line.target.empty() && line.target != getName(target))
    return invalidArgument("'", line.model, "' was compiled for ",
                           getName(target), ", not for ", line.target);
  if (line.simulate && target == Target::CPU)
    return invalidArgument("'", line.model,
                           "' was compiled for the CPU, so it cannot be "
                           "simulated");
  if (!line.virtualize.empty() || !line.precision.empty() ||
      !line.donations.empty() || line.sharedMemoryBytes || !line.ptx.empty() ||
      !line.maxDims.empty() || !line.constants.empty() ||
      !line.outputTensors.empty() || !line.objective.empty() ||
      line.memoryLimitBytes || line.prove || line.reassociate ||
      line.noDependentLaunch || !line.tuning.empty() || !line.cpu.empty() ||
      !line.fusion.empty())
    warn(line, "the options of the compiler have no effect on an artifact");
  return artifact;
}

Status reportCompilation(const CommandLine &line, const Artifact &artifact) {
  Report report(artifact.getProgram());
  report.printPlan();
  return report.write(line.report);
}

Status reportSignature(const CommandLine &line, const Signature &signature) {
  std::cout << signature.describe();
  if (line.report.empty())
    return {};
  auto isReport = [&](auto &file) { return isSameFile(line.report, file); };
  if (isReport(line.model) ||
      std::ranges::any_of(signature.dataFiles, isReport))
    return invalidArgument("the report would overwrite the model, '",
                           line.report, "'");
  return writeFile(line.report, toJSON(signature));
}

Status inspectArtifact(const CommandLine &line) {
  VTC_TRY_ASSIGN(format::ProgramT program, Artifact::readProgram(line.model));
  VTC_TRY(checkWrittenFiles(line, program));
  return reportSignature(line, Signature::of(program));
}

namespace {
/// One `run` or `bench` command.
class Execution {
public:
  Execution(const CommandLine &line, Artifact artifact)
      : line(line), artifact(std::move(artifact)),
        program(this->artifact.getProgram()), report(program) {}

  Status execute(std::map<std::string, Tensor> known) {
    if (line.limits && program.target != Target::CPU)
      return invalidArgument("--limits measures a CPU, but the model is for ",
                             getName(program.target));
    // A wrong folder should show before gigabytes of weights are loaded.
    VTC_TRY_ASSIGN(inputs, getInputs(line, program, std::move(known)));
    if (!line.expect.empty()) {
      VTC_TRY_ASSIGN(expected, readTensors(line.expect, "output",
                                           getNames(program.outputs)));
    }
    VTC_TRY(load());
    VTC_TRY(context->bindShapes(getRefs(inputs)));
    return line.command == Command::Run ? run() : bench();
  }

private:
  Status load() {
    VTC_TRY_ASSIGN(std::string driver,
                   selectDriver(line, getName(program.target)));
    Result<std::shared_ptr<Model>> loaded =
        Model::load(artifact, {unsigned(line.threads), driver});
    if (!loaded.isOk() && program.target != Target::CPU && !line.simulate &&
        !queryGPU(driver).isOk())
      return unavailable(loaded.getStatus().getMessage(),
                         "; without a GPU, use --simulate");
    VTC_TRY_ASSIGN(model, std::move(loaded));
    VTC_TRY_ASSIGN(context, Context::create(model));
    report.printPlan();
    report.addDevice(model->getDevice());
    report.addChains(model->getChains());
    if (size_t unfit = program.chains.size() - model->getChains().size())
      warn(line, concat(unfit, " of ", program.chains.size(),
                        " chains do not fit this card, so their kernels are "
                        "launched one by one"));
    // Start-up kernels are no part of a run.
    model->getDevice().takeCounters();
    return {};
  }

  Status writeOutputs() const {
    std::error_code error;
    fs::create_directories(line.outputs, error);
    if (error)
      return badFile("cannot make the folder '", line.outputs,
                     "': ", error.message());
    bool isProto =
        !line.inputs.empty() && !line.inputs.ends_with(".npz") &&
        !findTensorFile(line.inputs, "input", 0).value_or("").ends_with(".npy");
    for (size_t index = 0; index < outputs.size(); ++index)
      VTC_TRY(
          writeTensor(fs::path(line.outputs) /
                          concat("output_", index, isProto ? ".pb" : ".npy"),
                      outputs[index], program.outputs[index]->name));
    return {};
  }

  /// Returns the number of outputs that differ from the expected ones.
  size_t reportOutputs() {
    size_t mismatches = 0;
    for (size_t index = 0; index < outputs.size(); ++index) {
      const std::string &name = program.outputs[index]->name;
      const Tensor &output = outputs[index];
      if (line.expect.empty()) {
        report.addOutput(name, output);
        continue;
      }
      double tolerance = getDefaultTolerance(output.type, program.tf32);
      if (isFloat(output.type))
        tolerance = line.tolerance.value_or(tolerance);
      mismatches += !report.addComparedOutput(
          name, output, compare(output, expected[index]), tolerance);
    }
    return mismatches;
  }

  Status run() {
    VTC_TRY_ASSIGN(outputs, allocateOutputs(*context));
    std::vector<TensorRef> in = getRefs(inputs), out = getRefs(outputs);
    VTC_TRY(line.sanitize ? context->runSanitized(in, out)
                          : context->run(in, out));
    if (auto counters = model->getDevice().takeCounters())
      report.addSimulation(context->getChainedLaunches(), *counters);
    size_t mismatches = reportOutputs();
    if (!line.outputs.empty())
      VTC_TRY(writeOutputs());
    VTC_TRY(report.write(line.report));
    if (mismatches)
      return invalidArgument("mismatch in ", mismatches, " of ", outputs.size(),
                             " outputs, against '", line.expect, "'");
    return {};
  }

  /// Calls `body` at least `count` times, and until `seconds` have passed.
  template <typename Body>
  static Status repeat(int64_t count, double seconds, Body body) {
    using Clock = std::chrono::steady_clock;
    auto end = Clock::now() + std::chrono::duration<double>(seconds);
    for (int64_t done = 0; done < count || Clock::now() < end; ++done)
      VTC_TRY(body());
    return {};
  }

  /// Calls `body` as often as the options ask.
  template <typename Body>
  Status measure(Body body) const {
    if (line.runs)
      return repeat(line.runs, 0, body);
    if (isSimulated)
      return body();
    return line.seconds > 0 ? repeat(3, line.seconds, body)
                            : repeat(10, 1.0, body);
  }

  Result<LimitMeter> createMeter() const {
    return LimitMeter::create(line.threads ? line.threads : countUsableCores());
  }

  /// Runs and limits take turns, so that both meet the machine in one state.
  Status compareWithLimits(Context::Tensors in, Context::Tensors out) {
    constexpr double kTurnSeconds = 0.01;
    VTC_TRY_ASSIGN(LimitMeter meter, createMeter());
    std::vector<Report::Turn> turns;
    VTC_TRY(measure([&]() -> Status {
      // The last sample has emptied the caches.
      VTC_TRY(
          repeat(1, kTurnSeconds / 4, [&] { return context->run(in, out); }));
      Report::Turn &turn = turns.emplace_back();
      VTC_TRY(repeat(1, kTurnSeconds, [&]() -> Status {
        VTC_TRY_ASSIGN(turn.seconds.emplace_back(), context->time(in, out));
        return {};
      }));
      VTC_TRY_ASSIGN(turn.limits, meter.sample(kTurnSeconds));
      return {};
    }));
    report.addTurns(std::move(turns));
    return {};
  }

  Status profile(Context::Tensors in, Context::Tensors out) {
    std::vector<std::vector<double>> kernelSeconds(program.kernels.size());
    VTC_TRY(measure([&]() -> Status {
      if (line.coldCache)
        VTC_TRY(context->evictCaches());
      VTC_TRY_ASSIGN(std::vector<double> times, context->profile(in, out));
      for (size_t index = 0; index < times.size(); ++index)
        kernelSeconds[index].push_back(times[index]);
      return {};
    }));
    std::vector<double> medians =
        report.addKernelTimes(std::move(kernelSeconds));

    std::vector<Activity> activities;
    if (program.target == Target::CPU) {
      VTC_TRY_ASSIGN(activities, context->trace(in, out));
      VTC_TRY_ASSIGN(LimitMeter meter, createMeter());
      VTC_TRY_ASSIGN(Limits limits, meter.measureBest());
      report.addLimits(limits);
      // The compiler counted the work for typical sizes, not for these.
      if (program.symbols.empty())
        report.addShares(limits);
      else
        warn(line, "shares of the limit need sizes that are fixed by --dim");
    } else {
      activities = placeEndToEnd(medians);
    }
    report.printKernelTimes();

    std::string path = getTracePath(line);
    Status written =
        writeFile(path, encodeTrace(report.getKernels(), activities));
    if (written.isOk())
      std::cout << "trace: " << escapeControls(path) << "\n";
    // A folder that cannot be written is no reason to lose the profile.
    if (!written.isOk() && line.trace.empty())
      warn(line, std::exchange(written, {}).getMessage());
    return written;
  }

  Status bench() {
    VTC_TRY_ASSIGN(outputs, placeBuffers(*context, inputs));
    std::vector<TensorRef> in = getRefs(inputs), out = getRefs(outputs);

    isSimulated = model->getDevice().takeCounters().has_value();
    // The first runs fault pages in, and wait for the clock rate to rise.
    auto warmUp = [&] { return context->run(in, out); };
    if (isSimulated)
      warn(line, "these are times of the simulator, not of a GPU");
    else if (line.seconds > 0)
      VTC_TRY(repeat(1, std::min(line.seconds / 4, 0.2), warmUp));
    else
      VTC_TRY(repeat(2, 0.2, warmUp));

    std::vector<double> seconds;
    VTC_TRY(measure([&]() -> Status {
      if (line.coldCache)
        VTC_TRY(context->evictCaches());
      VTC_TRY_ASSIGN(seconds.emplace_back(), context->time(in, out));
      return {};
    }));
    report.addRunTimes(std::move(seconds));
    if (std::optional<int64_t> bytes = readPeakResidentBytes())
      report.addPeakResidentBytes(*bytes);
    if (line.limits)
      VTC_TRY(compareWithLimits(in, out));
    if (line.profile)
      VTC_TRY(profile(in, out));
    return report.write(line.report);
  }

  const CommandLine &line;
  Artifact artifact;
  const format::ProgramT &program;
  Report report;
  std::vector<Tensor> inputs, outputs, expected;
  std::shared_ptr<Model> model;
  std::unique_ptr<Context> context;
  bool isSimulated = false;
};
} // namespace

Status execute(const CommandLine &line, Artifact artifact,
               std::map<std::string, Tensor> readInputs) {
  return Execution(line, std::move(artifact)).execute(std::move(readInputs));
}

} // namespace vtc::driver

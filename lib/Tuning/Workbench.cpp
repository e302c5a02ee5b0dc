//===- Workbench.cpp - Building and comparing variants of a model ---------===//

#include "Workbench.h"

#include "VTC/Driver/Buffers.h"
#include "VTC/Driver/Numerics.h"

using namespace mlir;
using namespace vtc::runtime;

namespace vtc::tuning {

//===----------------------------------------------------------------------===//
// Outline and Match
//===----------------------------------------------------------------------===//

Keys Outline::findChangedKernels(const Outline &other) const {
  std::map<std::string, int64_t> excess;
  for (const Site &kernel : survey.kernels)
    ++excess[kernel.key];
  for (const Site &kernel : other.survey.kernels)
    --excess[kernel.key];
  Keys keys;
  for (const auto &[key, count] : excess)
    if (count != 0)
      keys.insert(key);
  return keys;
}

double Outline::sum(ArrayRef<double> values, const Keys &keys) const {
  double total = 0;
  for (auto [kernel, value] : llvm::zip_equal(survey.kernels, values))
    if (keys.contains(kernel.key))
      total += value;
  return total;
}

std::vector<const Site *> Outline::findSites(StringRef key) const {
  std::vector<const Site *> sites;
  for (const Site &site : llvm::concat<const Site>(
           survey.decisions, survey.kernels, survey.chains))
    if (site.key == key)
      sites.push_back(&site);
  return sites;
}

Verdict Match::judge(const Keys &kernels) const {
  std::vector<Round> sums;
  sums.reserve(rounds.size());
  for (const auto &[oldTimes, newTimes] : rounds)
    sums.push_back({oldOutline.sum(oldTimes.kernelSeconds, kernels),
                    newOutline.sum(newTimes.kernelSeconds, kernels)});
  return Verdict::of(sums);
}

Verdict Match::judgeRuns() const {
  std::vector<Round> runs;
  runs.reserve(rounds.size());
  for (const auto &[oldTimes, newTimes] : rounds)
    runs.push_back({oldTimes.runSeconds, newTimes.runSeconds});
  return Verdict::of(runs);
}

//===----------------------------------------------------------------------===//
// Workbench
//===----------------------------------------------------------------------===//

namespace {
/// Keeps diagnostics from the user, to whom they would be about nothing that
/// was asked for.
class ErrorCatcher {
public:
  explicit ErrorCatcher(MLIRContext *context)
      : handler(context, [this](Diagnostic &diagnostic) {
          if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
            message = diagnostic.str();
        }) {}

  Status getStatus() const { return invalidArgument(message); }

private:
  std::string message;
  ScopedDiagnosticHandler handler;
};
} // namespace

OwningOpRef<ModuleOp> Workbench::instantiate(const Entries &entries) {
  OwningOpRef<ModuleOp> module = task.model.clone();
  attachEntries(selectEntry(*module), entries, task.isSimulated);
  return module;
}

static Outline getOutline(ModuleOp compiled, const llvm::json::Object &report) {
  Outline outline{Survey::of(selectEntry(compiled))};
  for (const llvm::json::Value &kernel : *report.getArray("kernels"))
    outline.estimatedUs.push_back(
        kernel.getAsObject()->getNumber("estimated_us").value_or(0));
  return outline;
}

Result<Outline> Workbench::plan(const Entries &entries) {
  ErrorCatcher errors(task.model.getContext());
  OwningOpRef<ModuleOp> module = instantiate(entries);
  FailureOr<llvm::json::Object> facts = explainArtifact(*module, task.options);
  if (failed(facts))
    return errors.getStatus();
  return getOutline(*module, *facts);
}

Result<Variant> Workbench::load(Artifact artifact, ModuleOp compiled) {
  llvm::json::Value parsed =
      llvm::cantFail(llvm::json::parse(artifact.getProgram().report));
  VTC_TRY_ASSIGN(std::shared_ptr<Model> model,
                 Model::load(std::move(artifact), task.loadOptions));
  if (model->getDevice().takeCounters() && !task.isSimulated)
    return unavailable("the CUDA driver is the simulator, whose times must not "
                       "pass for a card's; use --simulate");
  return Variant{getOutline(compiled, *parsed.getAsObject()),
                 Contender(std::move(model), inputs)};
}

Result<Variant> Workbench::buildUntuned(Listener &listener) {
  if (!selectEntry(task.model))
    return Status(StatusCode::BadFile);
  OwningOpRef<ModuleOp> module = instantiate({});
  std::optional<Artifact> artifact = compileToArtifact(*module, task.options);
  if (!artifact)
    return Status(StatusCode::BadFile);
  const format::ProgramT &program = artifact->getProgram();
  outputNames = driver::getNames(program.outputs);
  usesTF32 = program.tf32;
  VTC_TRY_ASSIGN(inputs, task.getInputs(program));
  VTC_TRY_ASSIGN(task.loadOptions.weights, driver::makeUpWeights(program));

  VTC_TRY_ASSIGN(Variant variant, load(*artifact, *module));
  VTC_TRY_ASSIGN(expected, variant.contender.computeOutputs());
  for (auto [name, output] : llvm::zip_equal(outputNames, expected))
    if (driver::hasNoFiniteElement(output))
      listener.warn(concat("no element of output '", name,
                           "' is finite, so it shows little of whether an "
                           "alternative is right; give other --inputs"));
  return variant;
}

Status Workbench::checkOutputs(Variant &variant) {
  VTC_TRY_ASSIGN(std::vector<Tensor> outputs,
                 variant.contender.computeOutputs());
  for (auto [name, got, want] :
       llvm::zip_equal(outputNames, outputs, expected)) {
    double tolerance = driver::getDefaultTolerance(want.type, usesTF32);
    if (isFloat(want.type))
      tolerance = task.tolerance.value_or(tolerance);
    driver::Comparison comparison = driver::compare(got, want);
    if (comparison.error > tolerance)
      return invalidArgument("output '", name,
                             "' differs from the untuned one by ",
                             comparison.error, ", more than the tolerance of ",
                             tolerance, " (", comparison.worst, ")");
  }
  return {};
}

Result<Variant> Workbench::build(const Entries &entries) {
  ErrorCatcher errors(task.model.getContext());
  OwningOpRef<ModuleOp> module = instantiate(entries);
  std::optional<Artifact> artifact = compileToArtifact(*module, task.options);
  if (!artifact)
    return errors.getStatus();
  VTC_TRY_ASSIGN(Variant variant, load(std::move(*artifact), *module));
  VTC_TRY(checkOutputs(variant));
  return variant;
}

Result<Match> Workbench::race(Variant &oldVariant, Variant &newVariant,
                              int minRounds, Clock::duration effort) {
  constexpr int kMaxFactor = 4;
  Match match{oldVariant, newVariant};
  Clock::time_point end = Clock::now() + effort;
  for (int round = 0; round < kMaxFactor * minRounds; ++round) {
    if (Clock::now() >
        (round < minRounds ? task.deadline : std::min(end, task.deadline)))
      break;
    auto &[oldTimes, newTimes] = match.rounds.emplace_back();
    std::array turns = {std::pair(&oldVariant, &oldTimes),
                        std::pair(&newVariant, &newTimes)};
    // Neither may always go first.
    if (round % 2)
      std::swap(turns[0], turns[1]);
    for (auto [variant, times] : turns) {
      VTC_TRY_ASSIGN(*times, variant->contender.time());
    }
  }
  return match;
}

} // namespace vtc::tuning

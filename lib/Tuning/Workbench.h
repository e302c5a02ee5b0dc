//===- Workbench.h - Building and comparing variants of a model -*- C++ -*-===//

#ifndef VTC_LIB_TUNING_WORKBENCH_H
#define VTC_LIB_TUNING_WORKBENCH_H

#include "Contender.h"

#include "VTC/Tuning/Sites.h"
#include "VTC/Tuning/Tuner.h"
#include "VTC/Tuning/Verdict.h"

namespace vtc::tuning {

using Clock = std::chrono::steady_clock;
using Keys = std::set<std::string>;

/// What the compiler makes of the model with some entries.
struct Outline {
  /// The keys of which the two have different numbers of kernels.
  Keys findChangedKernels(const Outline &other) const;
  /// The sum of those `values`, one for each kernel, whose key is among `keys`.
  double sum(llvm::ArrayRef<double> values, const Keys &keys) const;
  /// The decisions, kernels or chains that have `key`.
  std::vector<const Site *> findSites(llvm::StringRef key) const;

  Survey survey;
  /// For each kernel.
  std::vector<double> estimatedUs;
};

/// The same with its code, which gives the right outputs.
struct Variant : Outline {
  Contender contender;
};

/// Two variants, timed in turns.
struct Match {
  /// For the kernels that have these keys, and for whole runs.
  Verdict judge(const Keys &kernels) const;
  Verdict judgeRuns() const;

  const Outline &oldOutline, &newOutline;
  std::vector<std::pair<Times, Times>> rounds;
};

class Workbench {
public:
  explicit Workbench(Task task) : task(std::move(task)) {
    shareLaunches(false);
  }

  /// For the variants to come. Kernels that share a launch have no times of
  /// their own, so at first none does.
  void shareLaunches(bool share) { task.options.sharesLaunches = share; }

  /// Must come first, as its outputs are those that the others must give. Its
  /// diagnostics are the only ones to be shown.
  runtime::Result<Variant> buildUntuned(Listener &listener);

  /// Generates no code, and so knows no tilings.
  runtime::Result<Outline> plan(const Entries &entries);
  /// Fails if the outputs differ from the untuned ones.
  runtime::Result<Variant> build(const Entries &entries);

  /// Plays `minRounds`, and more until `effort` is spent; but stops at the
  /// deadline.
  runtime::Result<Match> race(Variant &oldVariant, Variant &newVariant,
                              int minRounds, Clock::duration effort);

private:
  mlir::OwningOpRef<mlir::ModuleOp> instantiate(const Entries &entries);
  runtime::Result<Variant> load(runtime::Artifact artifact,
                                mlir::ModuleOp compiled);
  runtime::Status checkOutputs(Variant &variant);

  Task task;
  std::vector<runtime::Tensor> inputs, expected;
  std::vector<std::string> outputNames;
  bool usesTF32 = false;
};

} // namespace vtc::tuning

#endif // VTC_LIB_TUNING_WORKBENCH_H

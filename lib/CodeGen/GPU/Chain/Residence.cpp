//===- Residence.cpp - What stays in shared memory between phases ---------===//

#include "Residence.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using vtensor::Chain;

/// Less is not worth two more copies of the code.
static constexpr int64_t kMinTileBytes = 2048;
static constexpr int64_t kAlignmentBytes = 128;

/// 0 unless the step has the same tiles in every run.
static int64_t countTiles(Chain::Step step) {
  ArrayAttr stages = step.kernel.getStagesAttr();
  if (stages.size() != 1)
    return 0;
  auto stage = cast<vtensor::StageAttr>(stages[0]);
  return stage.getGridSizes().front().asConstant().value_or(0);
}

/// Those of the mask `inputs` that both steps read at the same place. Values
/// never change, so they also find the same elements there.
static uint64_t findCommonInputs(Chain::Step lhs, Chain::Step rhs,
                                 uint64_t inputs) {
  for (auto [i, input] : llvm::enumerate(lhs.kernel.getInputs()))
    if (input != rhs.kernel.getInputs()[i] ||
        lhs.calls[0].offsetBytes[i] != rhs.calls[0].offsetBytes[i])
      inputs &= ~(uint64_t{1} << i);
  return inputs;
}

static SmallVector<Recurrence, 0>
findRecurrences(const ResidenceProblem &problem) {
  ArrayRef<Chain::Step> steps = problem.chain.steps;
  std::map<int64_t, SmallVector<Recurrence, 0>> byCode;
  for (auto [position, step] : llvm::enumerate(steps)) {
    if (countTiles(step) == 0)
      continue;
    int64_t code = step.calls[0].function;
    // The second step decides which inputs are kept.
    auto admits = [&](Recurrence &earlier) {
      const Chain::Step &last = steps[earlier.steps.back()];
      uint64_t inputs = findCommonInputs(last, step, earlier.inputs);
      if (last.phase >= step.phase || inputs == 0 ||
          (earlier.steps.size() > 1 && inputs != earlier.inputs) ||
          problem.getTileBytes(code, inputs) < kMinTileBytes)
        return false;
      earlier.inputs = inputs;
      earlier.steps.push_back(position);
      return true;
    };
    if (llvm::none_of(llvm::reverse(byCode[code]), admits))
      byCode[code].push_back({{position}, problem.getReadOnlyInputs(code)});
  }

  SmallVector<Recurrence, 0> found;
  for (auto &[code, recurrences] : byCode) {
    for (Recurrence &recurrence : recurrences) {
      if (recurrence.steps.size() < 2)
        continue;
      recurrence.residence.tileBytes =
          problem.getTileBytes(code, recurrence.inputs);
      found.push_back(std::move(recurrence));
    }
  }
  return found;
}

SmallVector<Recurrence, 0>
codegen::planResidences(const ResidenceProblem &problem) {
  SmallVector<Recurrence, 0> recurrences = findRecurrences(problem), placed;
  llvm::sort(recurrences, [](const Recurrence &lhs, const Recurrence &rhs) {
    return std::pair(rhs.steps.size(), lhs.steps.front()) <
           std::pair(lhs.steps.size(), rhs.steps.front());
  });

  // For each phase, the end of what a block uses, and the tiles that are fixed.
  SmallVector<int64_t> tops(problem.workingBytes), tiles(tops.size());
  ArrayRef<Chain::Step> steps = problem.chain.steps;
  for (Recurrence &recurrence : recurrences) {
    const Chain::Step &first = steps[recurrence.steps.front()];
    MutableArrayRef<int64_t> life = MutableArrayRef(tops).slice(
        first.phase, steps[recurrence.steps.back()].phase - first.phase + 1);
    Residence &residence = recurrence.residence;
    residence.offsetBytes =
        int64_t(llvm::alignTo(*llvm::max_element(life), kAlignmentBytes));
    recurrence.endBytes =
        residence.offsetBytes +
        residence.tileBytes *
            llvm::divideCeilSigned(countTiles(first), problem.blocks);
    if (recurrence.endBytes > problem.sharedMemoryBytes)
      continue;
    llvm::fill(life, recurrence.endBytes);
    // Recurrences that run side by side take different blocks.
    residence.firstBlock = tiles[first.phase] % problem.blocks;
    for (size_t step : recurrence.steps)
      tiles[steps[step].phase] += countTiles(first);
    placed.push_back(std::move(recurrence));
  }
  return placed;
}

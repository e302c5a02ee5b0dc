//===- Phases.cpp - Which kernels may run together ------------------------===//

#include "Phases.h"

#include "VTC/Dialect/VTensor/IR/Slots.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::vtensor;

namespace {
/// The units from `begin` up to `end` of one address space.
struct Extent {
  /// Null stands for the function's arguments and its constants.
  using Kind = std::optional<Space>;

  Kind space;
  int64_t begin, end;
};

/// The first phases in which memory may be read and written again.
class Availability {
public:
  struct Phases {
    int64_t read = 0, write = 0;
  };

  /// The parts of `extent`, each of which has had the same uses throughout.
  auto getParts(const Extent &extent) {
    auto end = cut({extent.space, extent.end});
    return llvm::make_second_range(
        llvm::make_range(cut({extent.space, extent.begin}), end));
  }

private:
  using Place = std::pair<Extent::Kind, int64_t>;
  using Parts = std::map<Place, Phases>;

  Parts::iterator cut(const Place &place) {
    return parts.emplace(place, std::prev(parts.upper_bound(place))->second)
        .first;
  }

  /// By their start.
  Parts parts = {{{std::nullopt, 0}, {}}};
};
} // namespace

/// Constants are never written, and get an empty extent.
static Extent getExtent(Value buffer) {
  while (auto writer = buffer.getDefiningOp<KernelOp>())
    buffer = writer.getOutputs()[cast<OpResult>(buffer).getResultNumber()];
  if (auto argument = dyn_cast<BlockArgument>(buffer))
    return {std::nullopt, argument.getArgNumber(), argument.getArgNumber() + 1};
  auto alloc = buffer.getDefiningOp<AllocOp>();
  if (!alloc)
    return {std::nullopt, 0, 0};
  Space space = alloc.getSpace();
  int64_t begin = alloc.getPosition();
  return {space, begin,
          space == Space::Arena  ? begin + getSizeBytes(alloc.getType())
          : space == Space::Slot ? getLastSlot(alloc) + 1
                                 : begin + 1};
}

void codegen::assignPhases(Chain &chain,
                           const DenseSet<Value> &disjointWrites) {
  Availability memory;
  auto forEachPart = [&](ValueRange buffers, auto visit) {
    for (Value buffer : buffers)
      llvm::for_each(memory.getParts(getExtent(buffer)), visit);
  };
  using Phases = Availability::Phases;
  for (Chain::Step &step : chain.steps) {
    int64_t phase = 0;
    forEachPart(step.kernel.getInputs(),
                [&](Phases &part) { phase = std::max(phase, part.read); });
    for (Value output : step.kernel.getOutputs())
      forEachPart(output, [&](Phases &part) {
        phase = std::max(phase, part.write - disjointWrites.contains(output));
      });
    forEachPart(step.kernel.getInputs(), [&](Phases &part) {
      part.write = std::max(part.write, phase + 1);
    });
    forEachPart(step.kernel.getOutputs(),
                [&](Phases &part) { part = {phase + 1, phase + 1}; });
    step.phase = phase;
  }
}

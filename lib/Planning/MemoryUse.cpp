//===- MemoryUse.cpp - The memory that a packed function takes ------------===//

#include "VTC/Planning/MemoryUse.h"

#include "VTC/Dialect/VTensor/IR/Slots.h"
#include "VTC/Planning/Buffers.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numeric>

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {

/// Lays out the slots as a run does. Fails if a size or the sum is unbounded.
static std::optional<int64_t>
addSlots(func::FuncOp function,
         function_ref<std::optional<int64_t>(const Expr &)> evaluate) {
  auto fixed =
      function->getAttrOfType<IntegerAttr>(VTensorDialect::kArenaBytesAttr);
  int64_t top = fixed ? fixed.getInt() : 0;
  DenseMap<uint64_t, int64_t> offsets;
  for (auto &[slot, ending] : groupByLastSlot(function.front())) {
    offsets[slot] = top =
        llvm::divideCeilSigned(top, kSlotAlignmentBytes) * kSlotAlignmentBytes;
    for (AllocOp alloc : ending) {
      std::optional<int64_t> bytes =
          evaluate(getSymbolicSizeBytes(alloc.getType()));
      int64_t offset = offsets.at(alloc.getPosition());
      if (!bytes || *bytes > INT64_MAX / 2 - offset)
        return std::nullopt;
      top = std::max(top, offset + *bytes);
    }
  }
  return top;
}

int64_t getArenaBytes(func::FuncOp function) {
  Symbols symbols = Symbols::of(function);
  return addSlots(function,
                  [&](const Expr &bytes) { return symbols.estimate(bytes); })
      .value_or(INT64_MAX);
}

std::optional<int64_t> getMaxArenaBytes(func::FuncOp function) {
  Symbols symbols = Symbols::of(function);
  return addSlots(function,
                  [&](const Expr &bytes) { return symbols.getMax(bytes); });
}

SmallVector<int64_t> countLiveBytes(func::FuncOp function) {
  SmallVector<int64_t> live(function.front().getOperations().size() + 1);
  Symbols symbols = Symbols::of(function);
  // The last use so far of each place.
  DenseMap<std::pair<Space, uint64_t>, int64_t> lastUses;
  auto buffers = findBuffers(function).value_or(std::vector<Buffer>());
  extendOverPhases(function, buffers);
  for (const Buffer &buffer : buffers) {
    auto alloc = buffer.first.getDefiningOp<AllocOp>();
    int64_t bytes = symbols.estimate(buffer.getBytes());
    if (!alloc || !buffer.isIntermediate() || bytes == 0)
      continue;
    int64_t &lastUse =
        lastUses.try_emplace({alloc.getSpace(), alloc.getPosition()}, -1)
            .first->second;
    live[std::max(buffer.firstUse, lastUse + 1)] += bytes;
    live[buffer.lastUse + 1] -= bytes;
    lastUse = buffer.lastUse;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  live.pop_back();
  return live;
}

/// The points of `map` in a typical run whose piece `isCounted`. If that takes
/// too long to tell, or depends on a lookup, all points.
static int64_t countPoints(const IndexMap &map, const Symbols &symbols,
                           function_ref<bool(const Piece &)> isCounted) {
  constexpr int64_t kMaxVisited = 1 << 16;
  int64_t all = symbols.estimate(getVolume(map.getDomain()));
  SmallVector<int64_t> shape = symbols.estimate(map.getDomain());
  // Only the dimensions that a guard names are walked.
  SmallVector<int64_t> box(shape.size(), 1);
  SmallVector<Piece, 2> pieces(map.getPieces());
  for (Piece &piece : pieces) {
    for (Expr &condition : piece.guard) {
      if (condition.hasLookup())
        return all;
      condition = symbols.specialize(condition);
      for (auto [dim, extent] : llvm::enumerate(shape))
        if (condition.dependsOn(dim))
          box[dim] = extent;
    }
  }
  if (all <= 0 || llvm::product_of(box, 1.0) > kMaxVisited)
    return all;

  int64_t visited = llvm::product_of(box), hits = 0;
  SmallVector<int64_t> strides = computeStrides(box);
  for (int64_t index : llvm::seq(visited)) {
    SmallVector<int64_t> point = mlir::delinearize(index, strides);
    hits += isCounted(*llvm::find_if(pieces, [&](const Piece &piece) {
      return llvm::all_of(piece.guard, [&](const Expr &condition) {
        return condition.evaluate({point}).value_or(0) >= 0;
      });
    }));
  }
  return all / visited * hits;
}

/// `buffer` is an argument of a kernel's body.
static int64_t countUsedBytes(Value buffer, const Symbols &symbols) {
  int64_t size = symbols.estimate(getVolume(getDomain(buffer))), elements = 0;
  auto countThrough = [&](const BoundMap &bound, Value stored) {
    return countPoints(bound.map, symbols, [&](const Piece &piece) {
      return llvm::is_contained(bound.lookups, buffer) ||
             (piece.isSource() &&
              (bound.sources[piece.source] == buffer || stored == buffer));
    });
  };
  for (Operation *user :
       SetVector<Operation *>(llvm::from_range, buffer.getUsers())) {
    if (auto store = dyn_cast<StoreOp>(user))
      elements += countThrough(store.getBoundMap(), store.getValue());
    else if (auto view = dyn_cast<ViewOp>(user))
      elements += countThrough(view.getBoundMap(), Value());
    else
      elements += size;
  }
  return std::min(elements, size) * getElementBytes(buffer.getType());
}

int64_t countIntermediateTraffic(func::FuncOp function) {
  Symbols symbols = Symbols::of(function);
  DenseMap<Value, Value> firsts = findFirstValues(function);
  auto isIntermediate = [&](Value operand) {
    auto alloc = firsts.at(operand).getDefiningOp<AllocOp>();
    return alloc && (alloc.getSpace() == Space::Arena ||
                     alloc.getSpace() == Space::Slot);
  };
  int64_t bytes = 0;
  for (KernelOp kernel : function.getOps<KernelOp>()) {
    if (kernel.getStartup())
      continue;
    for (auto [operand, argument] : llvm::zip_equal(
             kernel.getOperands(), kernel.getBody()->getArguments()))
      if (isIntermediate(operand))
        bytes =
            std::min(bytes + countUsedBytes(argument, symbols), INT64_MAX / 2);
  }
  return bytes;
}

} // namespace vtc

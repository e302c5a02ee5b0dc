//===- DisjointWrites.cpp - Kernels that fill one buffer together ---------===//

#include "VTC/Dialect/VTensor/IR/DisjointWrites.h"

using namespace mlir;

namespace vtc::vtensor {

/// A range for each dimension of a buffer.
using Box = SmallVector<Interval, 4>;

static Box join(const Box &lhs, const Box &rhs) {
  Box both;
  for (auto [a, b] : llvm::zip_equal(lhs, rhs))
    both.push_back({std::min(a.min, b.min), std::max(a.max, b.max)});
  return both;
}

static bool areDisjoint(const Box &lhs, const Box &rhs) {
  return llvm::any_of(llvm::zip_equal(lhs, rhs), [](auto ranges) {
    auto [a, b] = ranges;
    return a.max < b.min || b.max < a.min;
  });
}

/// Around all that a kernel stores in `output`, an argument of its body.
/// Nothing if it does anything else with it.
static std::optional<Box> getStoredBox(Value output) {
  std::optional<Box> box;
  for (Operation *user : output.getUsers()) {
    auto store = dyn_cast<StoreOp>(user);
    if (!store || store.getValue() == output || store.getCombiner() ||
        !store.getLookups().empty())
      return std::nullopt;
    BoundMap map = store.getBoundMap();
    for (const Piece &piece : map.map.getPieces()) {
      if (!piece.isSource() || map.sources[piece.source] != output)
        continue;
      Box part;
      for (const Expr &coord : piece.coords)
        part.push_back(map.map.getDomain().getRange(coord, piece.guard));
      box = box ? join(*box, part) : part;
    }
  }
  return box;
}

DenseSet<Value> findDisjointWrites(Block &block) {
  DenseSet<Value> found;
  // Around what the run that ends in each value has stored.
  DenseMap<Value, Box> filled;
  for (KernelOp kernel : block.getOps<KernelOp>()) {
    auto arguments =
        kernel.getBody()->getArguments().take_back(kernel.getNumResults());
    for (auto [output, argument, result] :
         llvm::zip_equal(kernel.getOutputs(), arguments, kernel.getResults())) {
      std::optional<Box> box = getStoredBox(argument);
      if (!box || isSymbolic(kernel))
        continue;
      if (auto before = filled.find(output);
          before != filled.end() && output.hasOneUse() &&
          areDisjoint(before->second, *box)) {
        found.insert(output);
        box = join(before->second, *box);
      }
      filled[result] = *box;
    }
  }
  return found;
}

} // namespace vtc::vtensor

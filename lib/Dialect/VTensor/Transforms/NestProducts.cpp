//===- NestProducts.cpp - Back-to-back products in one kernel -------------===//
//
// f(X W1) W2 is attention without its softmax: the rows of X are the queries,
// the columns of W1 the keys, and the rows of W2 the values. So the schedules
// of attention keep the hidden layer in registers.
//
//===----------------------------------------------------------------------===//

#include "AttentionMatch.h"

#include "VTC/Dialect/VTensor/IR/NestedProducts.h"
#include "VTC/Dialect/VTensor/Transforms/Dataflow.h"
#include "VTC/Dialect/VTensor/Transforms/Fusions.h"
#include "VTC/Dialect/VTensor/Transforms/Passes.h"

using namespace mlir;

namespace vtc::vtensor {

#define GEN_PASS_DEF_NESTPRODUCTS
#include "VTC/Dialect/VTensor/Transforms/Passes.h.inc"

/// Whether one kernel takes less time than two. A block of it has few rows but
/// reads all weights, so it needs narrow layers and rows to fill the card.
static bool isWorthNesting(const Contraction &first,
                           const Contraction &second) {
  // A warp holds the sums of its rows, and a step sums one fragment or more.
  constexpr int64_t kMinWidth = 16, kMaxRowBytes = 512;
  // An A100's, as in the search for tiles. Rates are for one multiprocessor.
  constexpr int64_t kMultiprocessors = 108;
  constexpr double kL2BytesPerCycle = 32, kLaunchCycles = 4000;

  int64_t rows = second.getSize(second.mDims);
  int64_t depth = first.getSize(first.kDims);
  int64_t hidden = second.getSize(second.kDims);
  int64_t width = second.getSize(second.nDims);
  int64_t bytes = getElementBytes(first.lhs.getType());
  if (std::min({rows, depth, hidden, width}) < kMinWidth ||
      std::max(depth, width) * bytes > kMaxRowBytes)
    return false;

  double weights = double(hidden) * double(depth + width);
  double rowCycles = weights / (2048.0 / double(bytes));
  int64_t blockRows = countNestedRows(rows, kMultiprocessors);
  double nested =
      double(llvm::divideCeilSigned(rows, blockRows * kMultiprocessors)) *
      std::max(rowCycles * double(blockRows),
               weights * double(bytes) / kL2BytesPerCycle);
  double roundTrip = 2.0 * double(hidden * bytes) / kL2BytesPerCycle;
  return nested < kLaunchCycles +
                      double(rows) * (rowCycles + roundTrip) / kMultiprocessors;
}

static std::optional<Contraction> matchLayer(Operation *op,
                                             const ConstantTensors &constants) {
  std::optional<Contraction> product = AttentionMatch::matchProduct(op);
  if (!product || constants.contains(product->lhs) ||
      !constants.contains(product->rhs) ||
      product->getSize(product->batchDims) != 1)
    return std::nullopt;
  return product;
}

/// The layer that `hidden` is a function of, element by element.
static std::optional<Contraction> findLayer(Value hidden,
                                            const ConstantTensors &constants) {
  constexpr size_t kMaxOps = 32;
  std::optional<Contraction> found;
  SetVector<Value> reached;
  reached.insert(hidden);
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (constants.contains(reached[next]))
      continue;
    if (!op || next > kMaxOps)
      return std::nullopt;
    if (isElementwise(op) || isa<ViewOp>(op)) {
      reached.insert_range(getTensorInputs(op));
      continue;
    }
    if (found)
      return std::nullopt;
    found = matchLayer(op, constants);
    if (!found)
      return std::nullopt;
  }
  return found;
}

static void
forEachNest(func::FuncOp function, bool allowsTF32,
            function_ref<void(const Fusion &, AttentionMatch &)> visit) {
  ConstantTensors constants(function);
  // A rewrite erases only the op that it starts from and earlier ones.
  for (Operation *op : llvm::to_vector(function.getOps<linalg::GenericOp>())) {
    std::optional<Contraction> second = matchLayer(op, constants);
    std::optional<Contraction> first =
        second ? findLayer(second->lhs, constants) : std::nullopt;
    if (!first || first->op->hasAttr(kApartAttr) ||
        !isWorthNesting(*first, *second) ||
        !haveEqualSize(first->op.getResult(0), second->lhs))
      continue;
    // Without tensor cores, two tuned products beat the FMAs of attention.
    if (!allowsTF32 && (getElementTypeOrSelf(first->lhs).isF32() ||
                        getElementTypeOrSelf(second->lhs).isF32()))
      continue;
    AttentionMatch attempt(*first, *second, /*weightsAreLhs=*/true,
                           /*hasSoftmax=*/false);
    if (succeeded(attempt.match()))
      visit({Fusion::Kind::NestedProducts, first->op, op}, attempt);
  }
}

SmallVector<Fusion> findNestable(func::FuncOp function, bool allowsTF32) {
  SmallVector<Fusion> nests;
  forEachNest(function, allowsTF32, [&](const Fusion &nest, AttentionMatch &) {
    nests.push_back(nest);
  });
  return nests;
}

void nestProducts(func::FuncOp function, bool allowsTF32,
                  RewriteObserver observe) {
  IRRewriter rewriter(function.getContext());
  forEachNest(function, allowsTF32,
              [&](const Fusion &nest, AttentionMatch &match) {
                // It has the readers of the second product.
                Attribute apart = nest.consumer->getAttr(kApartAttr);
                Operation *fused = match.rewrite(rewriter);
                if (apart)
                  fused->setAttr(kApartAttr, apart);
                observe({nest.producer, nest.consumer}, fused);
              });
}

namespace {

struct NestProductsPass : impl::NestProductsBase<NestProductsPass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (failed(verifyPlannable(function)))
      return signalPassFailure();
    bool isChanged = false;
    nestProducts(function, allowsTF32, [&](auto, auto) { isChanged = true; });
    if (!isChanged)
      markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace vtc::vtensor

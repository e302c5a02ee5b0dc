//===- VetRewrites.cpp - Price nested and merged products first -----------===//
//
// These two fusions rewrite the program, so they are tried on a copy.
//
//===----------------------------------------------------------------------===//

#include "GroupPrices.h"

#include "VTC/Dialect/VTensor/Transforms/Fusions.h"
#include "VTC/Planning/Passes.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {

#define GEN_PASS_DEF_VETREWRITES
#include "VTC/Planning/Passes.h.inc"

namespace {

struct Rewrite {
  /// Of the function, and of the copy.
  SmallVector<Operation *> products;
  Operation *fused;
};

struct VetRewritesPass : impl::VetRewritesBase<VetRewritesPass> {
  using Base::Base;

  void runOnOperation() override;
};

} // namespace

/// The rows of `product`, if they are looked up. Each block that reads through
/// such a view loads the indices too.
static ViewOp getGatheredRows(Operation *product) {
  std::optional<Contraction> contraction = Contraction::match(product);
  auto view = contraction ? contraction->lhs.getDefiningOp<ViewOp>() : nullptr;
  return view && !contraction->hasWindow && !composeViews(view).lookups.empty()
             ? view
             : nullptr;
}

/// With the other readers of `rows`, unless that is null. They read through it
/// or copy it first, whichever is faster.
static Estimate getPrice(GroupPrices &groups, SmallVector<Operation *> ops,
                         ViewOp rows) {
  if (!rows)
    return groups.getPrice(ops);
  Plan &plan = groups.getPlan();
  ops.push_back(rows);
  for (Steps::Reader reader : plan.getSteps().getReaders(rows))
    llvm::append_range(ops, reader.step->anchors);
  plan.choose(rows, Choice());
  Estimate copied = groups.getPrice(ops);
  plan.choose(rows, {/*isVirtual=*/true});
  Estimate read = groups.getPrice(ops);
  return copied.us < read.us ? copied : read;
}

static void vet(const Rewrite &rewrite, GroupPrices &before,
                GroupPrices &after) {
  Operation *first = rewrite.products.front();
  ViewOp fusedRows = getGatheredRows(rewrite.fused);
  ViewOp rows = fusedRows ? getGatheredRows(first) : nullptr;
  StringRef drawback =
      findDrawback(getPrice(before, rewrite.products, rows),
                   getPrice(after, {rewrite.fused}, fusedRows));
  if (!drawback.empty())
    return keepApart(first, drawback);
  // Nesting comes later, once it has beaten its rivals.
  if (isa<AttentionOp>(rewrite.fused))
    first->setAttr(kFuseAttr, UnitAttr::get(first->getContext()));
}

void VetRewritesPass::runOnOperation() {
  func::FuncOp function = getOperation();
  std::optional<Target> machine = loadTarget(function, target);
  if (!machine || failed(verifyPlannable(function)))
    return signalPassFailure();
  // What is dead would have no price.
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (isOpTriviallyDead(&op))
      op.erase();

  OwningOpRef<func::FuncOp> copy = function.clone();
  DenseMap<Operation *, Operation *> originals;
  for (auto [op, original] : llvm::zip_equal(copy->front(), function.front()))
    originals[&op] = &original;
  SmallVector<Rewrite> rewrites;
  auto observe = [&](ArrayRef<Operation *> products, Operation *fused) {
    rewrites.push_back(
        {llvm::map_to_vector(products,
                             [&](Operation *op) { return originals.at(op); }),
         fused});
  };
  nestProducts(*copy, allowsTF32, observe);
  mergeProducts(*copy, observe);
  if (rewrites.empty())
    return markAllAnalysesPreserved();

  formGroups(function, /*fusesProducts=*/true);
  formGroups(*copy, /*fusesProducts=*/true);
  auto before = GroupPrices::build(function, *machine);
  auto after = GroupPrices::build(*copy, *machine);
  if (!before || !after)
    return signalPassFailure();
  for (const Rewrite &rewrite : rewrites)
    vet(rewrite, *before, *after);
}

} // namespace vtc

//===- ChooseFusions.cpp - Pick vertical fusions by their cost ------------===//
//
// A kernel inlines at most one product, so the legal fusions form paths, on
// which neighbours exclude each other. Two groupings price them all: one takes
// those at even places, and one those at odd places.
//
//===----------------------------------------------------------------------===//

#include "GroupPrices.h"

#include "VTC/Dialect/VTensor/Transforms/Fusions.h"
#include "VTC/Planning/Passes.h"

#include <deque>

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {

#define GEN_PASS_DEF_CHOOSEFUSIONS
#include "VTC/Planning/Passes.h.inc"

namespace {

struct Candidate : Fusion {
  Estimate apart, fused;
  /// The one whose consumer is this one's producer.
  Candidate *previous = nullptr;
  bool isOdd = false;
  /// The most time that the path up to here saves, and whether that is with
  /// this fusion.
  double bestUs = 0;
  bool isInBest = false;
};

struct ChooseFusionsPass : impl::ChooseFusionsBase<ChooseFusionsPass> {
  using Base::Base;

  void runOnOperation() override;
};

} // namespace

static void setAsked(const Fusion &fusion, bool isAsked) {
  if (isAsked)
    fusion.producer->setAttr(kFuseAttr,
                             UnitAttr::get(fusion.producer->getContext()));
  else
    fusion.producer->removeAttr(kFuseAttr);
}

/// Sets `price` of each candidate, with the groups as they are.
static LogicalResult setPrices(func::FuncOp function, const Target &target,
                               ArrayRef<Candidate *> candidates,
                               Estimate Candidate::*price) {
  auto prices = GroupPrices::build(function, target);
  if (!prices)
    return failure();
  for (Candidate *candidate : candidates)
    candidate->*price =
        prices->getPrice({candidate->producer, candidate->consumer});
  return success();
}

/// The function is grouped without any fusion.
static LogicalResult findPrices(func::FuncOp function, const Target &target,
                                ArrayRef<Candidate *> candidates) {
  if (failed(setPrices(function, target, candidates, &Candidate::apart)))
    return failure();
  for (bool isOdd : {false, true}) {
    auto taken = llvm::filter_to_vector(
        candidates, [&](Candidate *each) { return each->isOdd == isOdd; });
    if (taken.empty())
      continue;
    for (Candidate *candidate : candidates)
      setAsked(*candidate, candidate->isOdd == isOdd);
    formGroups(function, /*fusesProducts=*/true);
    if (failed(setPrices(function, target, taken, &Candidate::fused)))
      return failure();
  }
  return success();
}

/// Takes the set that saves most on each path, by dynamic programming.
static void chooseBest(ArrayRef<Candidate *> candidates) {
  auto getBestUs = [](const Candidate *end) { return end ? end->bestUs : 0; };
  for (Candidate *candidate : candidates) {
    const Candidate *previous = candidate->previous;
    double with = candidate->apart.us - candidate->fused.us +
                  getBestUs(previous ? previous->previous : nullptr);
    candidate->isInBest =
        findDrawback(candidate->apart, candidate->fused).empty() &&
        with > getBestUs(previous);
    candidate->bestUs = candidate->isInBest ? with : getBestUs(previous);
  }
  for (Candidate *candidate : llvm::reverse(candidates)) {
    setAsked(*candidate, candidate->isInBest);
    StringRef drawback = findDrawback(candidate->apart, candidate->fused);
    if (!candidate->isInBest)
      keepApart(candidate->producer,
                drawback.empty() ? "fusing with another neighbour saves more"
                                 : drawback);
    else if (candidate->previous)
      candidate->previous->isInBest = false;
  }
}

void ChooseFusionsPass::runOnOperation() {
  func::FuncOp function = getOperation();
  std::optional<Target> machine = loadTarget(function, target);
  if (!machine || failed(verifyPlannable(function)))
    return signalPassFailure();
  for (Operation &op : function.front())
    op.removeAttr(kFuseAttr);
  auto mayTakePart = [](Operation *op) {
    std::optional<Contraction> product = Contraction::match(op);
    return product ? product->hasWindow : isPlainReduction(op);
  };
  if (!machine->isGPU ||
      llvm::none_of(function.getOps<linalg::GenericOp>(), mayTakePart))
    return;

  std::deque<Candidate> legal;
  DenseMap<Operation *, Candidate *> byConsumer;
  for (const Fusion &fusion : formGroups(function, /*fusesProducts=*/true)) {
    if (!fusion.isLegal()) {
      // A product's first reader is the one that matters.
      if (!fusion.producer->hasAttr(kApartAttr))
        keepApart(fusion.producer, fusion.obstacle);
      continue;
    }
    Candidate &candidate = legal.emplace_back(Candidate{fusion});
    candidate.previous = byConsumer.lookup(fusion.producer);
    candidate.isOdd = candidate.previous && !candidate.previous->isOdd;
    byConsumer[fusion.consumer] = &candidate;
  }
  auto candidates = llvm::to_vector(llvm::make_pointer_range(legal));
  if (candidates.empty())
    return;
  if (failed(findPrices(function, *machine, candidates)))
    return signalPassFailure();
  for (Candidate *candidate : candidates)
    candidate->producer->removeAttr(kApartAttr);
  chooseBest(candidates);
}

} // namespace vtc

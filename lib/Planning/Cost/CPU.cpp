//===- CPU.cpp - The time of a kernel on a CPU ----------------------------===//

#include "CPUProduct.h"

#include <cmath>

namespace vtc::cost {

/// The part of the shorter of two activities that the longer does not hide.
constexpr double kUnhidden = 0.3;
/// Each load or store in the code has its pointer to fetch, and its first line
/// and its instructions to wait for. Of plans that are otherwise alike, the
/// simplest wins.
constexpr double kAccessStartCycles = 20;
/// A second store of an element waits to own its first line, and makes the code
/// of every vector longer.
constexpr double kSecondStoreCycles = 200;

static double overlap(double first, double second) {
  return std::max(first, second) + kUnhidden * std::min(first, second);
}

/// For `bytes` of `competingBytes` that share the last cache.
static double getTrafficUs(const Target &target, double bytes,
                           double competingBytes) {
  double hits = target.cacheBytes / std::max(competingBytes, target.cacheBytes);
  return bytes *
         (hits / target.cacheBytesPerUs + (1 - hits) / target.memoryBytesPerUs);
}

static double getPointwiseCycles(const CPUCore &core, const Nest &nest) {
  const Access *store = nest.getMainAccess();
  if (!store)
    return 0;
  Group order = nest.sortByStride(nest.getAllLoops(), *store);
  Group along = nest.getMergedLoops(order);
  // A short row joins the next, if the stores allow.
  while (along.size() < order.size() && core.lanes % nest.getSize(along) == 0 &&
         nest.getSize(along) < core.lanes &&
         nest.getRunLength(*store, order) > nest.getSize(along))
    along.insert(along.begin(), *(order.end() - along.size() - 1));

  Group inner = nest.getMergedLoops(order);
  for (const Access &load : nest.accesses) {
    if (load.kind != Access::Kind::Load || inner.empty() ||
        std::abs(load.motions[inner.back()].stride) <= 1)
      continue;
    Group across = nest.getMergedLoops(nest.sortByStride(order, load));
    if (load.motions[across.back()].stride == 1)
      return core.getTransposedCycles(nest, {inner}, across, /*side=*/8);
  }

  // Each row finds its coordinates by division.
  constexpr double kRowCycles = 2, kCoordinateCycles = 1.5;
  constexpr size_t kMaxCuts = 8;
  int64_t length = nest.getSize(along);
  size_t pieces = llvm::count_if(nest.accesses, [](const Access &access) {
    return !access.seams.empty() && access.kind != Access::Kind::Lookup;
  });
  return core.getCycles(nest, {along, length, pieces <= kMaxCuts}) +
         nest.countPoints() / double(length) *
             (kRowCycles +
              kCoordinateCycles * double(order.size() - along.size()));
}

/// Vectors run along the row or across rows, whichever is cheaper.
static double getReductionCycles(const CPUCore &core,
                                 const Reduction &reduction,
                                 ArrayRef<Nest> results) {
  constexpr double kCombineLanesCycles = 6, kRowCycles = 3;
  const Nest &nest = reduction.nest;
  const Access *main = nest.getMainAccess();
  Group row = nest.select(Role::Depth);
  int64_t rowLength = nest.getSize(row);
  double rows = nest.countPoints() / double(rowLength);

  auto getCycles = [&](const Group &along) {
    bool isAlongRow =
        along.empty() || nest.loops[along.back()].role == Role::Depth;
    int64_t length = nest.getSize(along);
    double cycles =
        core.getCycles(nest, {along, isAlongRow ? rowLength : 2 * core.lanes});
    cycles += reduction.passes * rows *
              (isAlongRow ? kCombineLanesCycles + kRowCycles
                          : kRowCycles * double(core.countVectors(length)) /
                                double(length));
    // Across rows, each position has lines of its own, for the next pass to
    // find.
    if (!isAlongRow && !row.empty())
      for (const Access &access : nest.accesses)
        if (!nest.isStill(access, along))
          cycles += (access.passes - 1) * access.share * nest.countPoints() /
                    double(core.lanes) *
                    core.getMissCycles(
                        rowLength, std::abs(access.motions[row.back()].stride) *
                                       access.elementBytes);
    for (const Nest &result : results) {
      Group across = result.select([&](const Loop &loop) {
        return !isAlongRow && llvm::any_of(along, [&](unsigned position) {
          return nest.loops[position].origin == loop.origin;
        });
      });
      cycles += core.getCycles(result, {across});
    }
    return cycles;
  };

  double least = getCycles({});
  for (Role role : {Role::Depth, Role::Batch}) {
    Group group = nest.select(role);
    if (main)
      group = nest.sortByStride(group, *main);
    for (ArrayRef<unsigned> rest = group; !rest.empty();) {
      Group along = nest.getMergedLoops(rest);
      least = std::min(least, getCycles(along));
      rest = rest.drop_back(along.size());
    }
  }
  return least;
}

Estimate estimateOnCPU(const Target &target, const Work &work) {
  CPUCore core(target);
  Footprint footprint(target);
  Cycles cycles;
  if (const std::optional<Product> &product = work.product) {
    cycles = getProductCycles(target, *product, work.results);
    for (const Operand *operand : {&product->lhs, &product->rhs}) {
      if (isPacked(*product, *operand))
        footprint.addConstant(operand->countPoints() *
                              double(operand->elementBytes));
      else
        footprint.add(*operand);
    }
  } else if (const std::optional<Attention> &attention = work.attention) {
    cycles = getAttentionCycles(target, *attention, work.results);
    for (const Operand *operand :
         {&attention->query, &attention->key, &attention->value})
      footprint.add(*operand);
    for (const Operand &extra : attention->extras)
      footprint.add(extra);
  } else if (work.reduction) {
    cycles.others = getReductionCycles(core, *work.reduction, work.results);
    footprint.add(work.reduction->nest);
  } else {
    for (const Nest &nest : work.results)
      cycles.others += getPointwiseCycles(core, nest);
  }
  double startCycles = 0;
  for (const Nest &nest : work.results) {
    footprint.add(nest);
    double stores = 0;
    for (const Access &access : nest.accesses)
      stores += access.isStore() ? access.share : 0;
    // The shares of one store's pieces may not add up exactly.
    if (stores > 1.01)
      startCycles += kSecondStoreCycles;
  }
  startCycles += double(footprint.numAccesses) * kAccessStartCycles;

  // Before a weight is read again, all the others are.
  double weightsUs =
      getTrafficUs(target, footprint.constantBytes, target.weightBytes);
  double trafficUs =
      getTrafficUs(target, footprint.variableBytes, footprint.variableBytes);
  double busyUs =
      overlap(overlap(cycles.products / target.accessesPerUs, weightsUs) +
                  cycles.others / target.accessesPerUs,
              trafficUs);

  // The rates are those of all cores, which a small kernel does not get.
  double coreCyclesPerUs = target.accessesPerUs / target.cores;
  double aloneUs =
      std::min(busyUs * target.cores, kMinTaskCycles / coreCyclesPerUs);
  return {target.launchUs + startCycles / coreCyclesPerUs +
              std::max(busyUs, aloneUs),
          footprint.getBytes(), weightsUs + trafficUs,
          (cycles.products + cycles.others) / target.accessesPerUs};
}

} // namespace vtc::cost

//===- GPU.cpp - The traffic and the time of a kernel on a GPU ------------===//
//
// Bytes are those that the threads ask for, as if there were no cache. Each
// block loads its own tiles, so they follow from how the schedules of
// lib/CodeGen/GPU cut a kernel, which this file repeats in outline.
//
//===----------------------------------------------------------------------===//

#include "GPUTiles.h"

#include "VTC/Dialect/VTensor/IR/Expansion.h"
#include "VTC/Hardware/FusedTiles.h"

#include <cmath>
#include <numeric>

namespace vtc::cost {

/// The part of the shorter of traffic and arithmetic that the longer does not
/// hide. It also breaks ties between plans with the same bottleneck.
constexpr double kUnhidden = 0.1;
/// The part of a launch that each piece of a load or a store adds, for its code
/// and its branch. Among plans that are otherwise alike, the simplest wins.
constexpr double kPieceOverhead = 0.02;

namespace {
/// The consecutive points that one thread takes at a time.
struct Vectors {
  Group along;
  int64_t width = 1;
};

class Meter {
public:
  explicit Meter(const Target &target) : target(target), footprint(target) {}

  void addProduct(const Product &product, ArrayRef<Nest> results,
                  ArrayRef<Nest> inlined);
  void addExpansion(const Product &pointwise, const Product &depthwise,
                    ArrayRef<Nest> results);
  void addSeparable(const Product &depthwise, const Product &pointwise,
                    ArrayRef<Nest> results);
  void addWholeRows(const Product &product, const Reduction &reduction,
                    ArrayRef<Nest> results);
  void addAttention(const Attention &attention, ArrayRef<Nest> results);
  void addReduction(const Reduction &reduction, ArrayRef<Nest> results);
  void addPointwise(const Nest &nest);
  Estimate getEstimate() const;

private:
  int64_t getWidth(const Nest &nest, const Access &access, const Group &along,
                   int64_t limit) const;
  Vectors chooseVectors(const Nest &nest, ArrayRef<Role> roles,
                        int64_t limit) const;
  void addNest(const Nest &nest, const Vectors &vectors, double repeats,
               bool rereadsRows = false);
  void addOperand(const Operand &operand, Role role, double repeats);
  void addResults(ArrayRef<Nest> results, ArrayRef<Role> roles, int64_t limit);
  void addScratch(double bytes);
  void addProducts(double count, int64_t elementBytes);
  void setBlocks(int64_t blocks);

  const Target &target;
  Footprint footprint;
  double requestedBytes = 0;
  /// Sectors that come from the cache.
  double rereadBytes = 0;
  double accesses = 0, operations = 0, productsUs = 0;
  /// The work of the busiest multiprocessor, over that of the average one.
  double imbalance = 1;
  bool missesWeights = false;
};
} // namespace

//===----------------------------------------------------------------------===//
// Accesses
//===----------------------------------------------------------------------===//

/// The elements of the widest aligned instruction, up to `limit`.
int64_t Meter::getWidth(const Nest &nest, const Access &access,
                        const Group &along, int64_t limit) const {
  int64_t run = nest.getRunLength(access, along);
  auto widest =
      std::max<int64_t>(int64_t(target.vectorBytes) / access.elementBytes, 1);
  int64_t width = std::gcd(std::gcd(widest, limit), run);
  for (const Motion &motion : access.motions)
    if (motion.stride != Motion::kIrregular && std::abs(motion.stride) >= run)
      width = std::gcd(width, motion.stride);
  // Tiles start where the image does, whatever its padding.
  return nest.hasFill ? width
                      : std::gcd(width, access.address.getConstantTerm());
}

/// Along the loops of one of `roles`: that in which the main access has the
/// longest run.
Vectors Meter::chooseVectors(const Nest &nest, ArrayRef<Role> roles,
                             int64_t limit) const {
  const Access *main = nest.getMainAccess();
  Vectors best;
  int64_t longest = 0;
  for (Role role : main ? roles : ArrayRef<Role>()) {
    Group along = nest.sortByStride(nest.select(role), *main);
    if (int64_t run = nest.getRunLength(*main, along);
        !along.empty() && run > longest) {
      longest = run;
      best = {along, getWidth(nest, *main, along, limit)};
    }
  }
  return best;
}

void Meter::addNest(const Nest &nest, const Vectors &vectors, double repeats,
                    bool rereadsRows) {
  footprint.add(nest);
  double points = repeats * nest.countPoints();
  operations += points * nest.operations;
  accesses += points * nest.gathers;
  for (const Access &access : nest.accesses) {
    // The lanes of a vector that agree on an element share its load.
    int64_t still = 1;
    for (unsigned loop : llvm::reverse(vectors.along)) {
      if (!nest.isStill(access, loop))
        break;
      still *= nest.loops[loop].extent;
    }
    double passes = rereadsRows ? access.passes : 1;
    double elements =
        passes * access.share * points / double(std::gcd(still, vectors.width));
    requestedBytes += elements * double(access.elementBytes);
    accesses +=
        elements / double(getWidth(nest, access, vectors.along, vectors.width));
    rereadBytes += std::max(passes * repeats - 1, 0.0) *
                   nest.getSectorBytes(access, target.sectorBytes);
  }
}

void Meter::addOperand(const Operand &operand, Role role, double repeats) {
  auto lanes =
      std::max<int64_t>(int64_t(target.vectorBytes) / operand.elementBytes, 1);
  Vectors vectors = chooseVectors(operand, {Role::Depth, role}, lanes);
  // A prologue works on whole vectors, however narrow its loads are.
  if (operand.operations > 0)
    vectors.width = lanes;
  addNest(operand, vectors, repeats);
}

void Meter::addResults(ArrayRef<Nest> results, ArrayRef<Role> roles,
                       int64_t limit) {
  for (const Nest &nest : results)
    addNest(nest, chooseVectors(nest, roles, limit), 1);
}

/// Partial results, which are written and read once.
void Meter::addScratch(double bytes) {
  requestedBytes += 2 * bytes;
  rereadBytes += 2 * bytes;
  accesses += 2 * bytes / target.vectorBytes;
}

void Meter::addProducts(double count, int64_t elementBytes) {
  productsUs += count / (elementBytes == 2 ? target.halfProductsPerUs
                                           : target.singleProductsPerUs);
}

/// For a schedule that cannot split its tiles until they fill the card.
void Meter::setBlocks(int64_t blocks) {
  double average = double(blocks) / target.cores;
  imbalance = std::ceil(average) / average;
}

//===----------------------------------------------------------------------===//
// Schedules
//===----------------------------------------------------------------------===//

static double countProducts(const Product &product) {
  return double(product.batches) * double(product.rows) *
         double(product.columns) * double(product.depth);
}

void Meter::addProduct(const Product &product, ArrayRef<Nest> results,
                       ArrayRef<Nest> inlined) {
  Tiling tiling = Tiling::get(target, product, results, inlined);
  imbalance = tiling.imbalance;
  // Such a kernel is all weights, which the rest of the model has evicted.
  missesWeights = tiling.isStreaming && target.weightBytes > target.cacheBytes;
  addOperand(product.lhs, tiling.isAlongBatch ? Role::Batch : Role::Rows,
             tiling.lhsReads);
  accesses *= tiling.lhsCopies;
  // The threads that share a pixel share the multiprocessor's own cache.
  if (tiling.isAlongBatch)
    rereadBytes = 0;
  addOperand(product.rhs, Role::Columns, tiling.rhsReads);
  // The forecast for `wgmma` has counted the producer's instructions.
  if (tiling.warpgroupUs)
    accesses = 0;
  if (tiling.isAlongBatch)
    addResults(results, Role::Batch, tiling.resultWidth);
  else
    addResults(results, {Role::Columns, Role::Rows}, tiling.resultWidth);
  for (const Nest &nest : inlined)
    addNest(nest, chooseVectors(nest, Role::Depth, int64_t(target.vectorBytes)),
            tiling.lhsReads * double(tiling.parts));
  double sums =
      double(product.batches) * double(product.rows) * double(product.columns);
  if (tiling.parts > 1 || tiling.joinsTiles)
    addScratch(4 * sums * double(tiling.parts));
  if (tiling.warpgroupUs)
    productsUs += *tiling.warpgroupUs;
  else
    addProducts(sums * double(product.depth), product.lhs.elementBytes);
}

void Meter::addExpansion(const Product &pointwise, const Product &depthwise,
                         ArrayRef<Nest> results) {
  using vtensor::Expansion;
  const Window &y = depthwise.windows.front();
  int64_t rows = Expansion::countRows(y.stride, y.taps);
  double halo = double(y.getReach(rows)) / double(rows * y.stride);
  double tiles =
      double(depthwise.rows) / double(rows * depthwise.windows.back().pixels);
  addOperand(pointwise.lhs, Role::Rows,
             halo * double(pointwise.columns) / Expansion::kChannels);
  addOperand(pointwise.rhs, Role::Columns, tiles);
  addOperand(depthwise.lhs, Role::Rows, halo);
  addOperand(depthwise.rhs, Role::Columns, tiles);
  addResults(results, Role::Rows, Expansion::kPixels);
  operations += halo * countProducts(pointwise) + countProducts(depthwise);
}

void Meter::addSeparable(const Product &depthwise, const Product &pointwise,
                         ArrayRef<Nest> results) {
  FusedTiling tiling = FusedTiling::getSeparable(target, depthwise, pointwise);
  auto repeats = double(tiling.columnTiles);
  setBlocks(tiling.blocks);
  addNest(depthwise.lhs,
          chooseVectors(depthwise.lhs, Role::Rows, int64_t(target.vectorBytes)),
          tiling.lhsReads);
  addOperand(depthwise.rhs, Role::Columns, tiling.rhsReads);
  addNest(pointwise.lhs,
          {pointwise.lhs.select(Role::Rows), hardware::SeparableTiling::kRun},
          repeats);
  addOperand(pointwise.rhs, Role::Columns, double(tiling.rowTiles));
  addResults(results, {Role::Columns, Role::Rows}, Tiling().resultWidth);
  operations += repeats * countProducts(depthwise);
  addProducts(countProducts(pointwise), pointwise.lhs.elementBytes);
}

void Meter::addWholeRows(const Product &product, const Reduction &reduction,
                         ArrayRef<Nest> results) {
  // What a warp keeps of a row between passes.
  constexpr int64_t kHeldVectors = 256;
  FusedTiling tiling = FusedTiling::getWholeRows(target, product);
  setBlocks(tiling.blocks);
  addOperand(product.lhs, Role::Rows, tiling.lhsReads);
  addOperand(product.rhs, Role::Columns, tiling.rhsReads);
  addProducts(countProducts(product), product.lhs.elementBytes);
  Vectors vectors =
      chooseVectors(reduction.nest, Role::Depth, Tiling().resultWidth);
  addNest(reduction.nest, vectors, 1,
          product.columns > kHeldVectors * vectors.width);
  addResults(results, Role::Batch, 1);
}

void Meter::addAttention(const Attention &attention, ArrayRef<Nest> results) {
  AttentionTiling tiling = AttentionTiling::get(target, attention);
  auto blocks = double(tiling.rowTiles * tiling.columnTiles);
  addOperand(attention.query, Role::Depth,
             double(tiling.columnTiles * tiling.parts));
  addOperand(attention.key, Role::Columns,
             blocks * tiling.visited * double(attention.keyGroups));
  addOperand(attention.value, Role::Columns,
             double(tiling.rowTiles * attention.valueGroups) * tiling.visited);

  auto groups = double(attention.groups);
  double rows = groups * double(attention.rows);
  for (const Operand &extra : attention.extras) {
    auto isVector = [&](Role across, double length) {
      return llvm::all_of(extra.accesses, [&](const Access &access) {
        return extra.isStill(access, extra.select(across)) &&
               access.bufferBytes / double(access.elementBytes) <= length;
      });
    };
    // A mask that the rows of a block share is read once for all, and one that
    // the keys share about once for each tile.
    constexpr double kKeysPerLoad = 8;
    bool isShared = isVector(Role::Rows, groups * double(attention.keys));
    double repeats =
        isShared ? groups * blocks / rows : double(tiling.columnTiles);
    double reads = tiling.masked;
    if (!isShared && isVector(Role::Columns, rows))
      reads /= kKeysPerLoad;
    else if (tiling.surveysKeys)
      reads += isShared ? 1 : 1 / double(tiling.tileHeads);
    addNest(extra, chooseVectors(extra, Role::Columns, isShared ? 1 : 2),
            repeats * reads);
  }
  addResults(results, Role::Depth, 4);
  // Each vector of a part comes back with the part's maximum and sum.
  if (tiling.parts > 1)
    addScratch(rows * double(tiling.parts) * double(5 * attention.width + 4));

  constexpr double kSoftmaxOperations = 8;
  double scores = rows * double(attention.keys) * tiling.visited;
  operations += scores * ((attention.hasSoftmax ? kSoftmaxOperations : 0) +
                          attention.scoreOperations);
  if (tiling.usesWarpgroups) {
    productsUs += scores * double(attention.depth + attention.width) /
                  target.warpgroupProductsPerUs;
    return;
  }
  addProducts(scores * double(attention.depth), attention.key.elementBytes);
  addProducts(scores * double(attention.width), attention.value.elementBytes);
}

/// The elements in a vector of the widest type that moves along `loop`.
static int64_t countLanes(const Target &target, const Nest &nest,
                          unsigned loop) {
  int64_t bytes = 1;
  for (const Access &access : nest.accesses)
    if (access.kind != Access::Kind::Lookup && !nest.isStill(access, loop))
      bytes = std::max(bytes, access.elementBytes);
  return std::max<int64_t>(int64_t(target.vectorBytes) / bytes, 1);
}

void Meter::addReduction(const Reduction &reduction, ArrayRef<Nest> results) {
  // A thread keeps a few vectors between passes. Across rows, each warp of a
  // block counts as one thread of a row's team.
  constexpr int64_t kHeldVectors = 9, kThreads = 512, kWarps = 16;
  const Nest &nest = reduction.nest;
  Vectors vectors = chooseVectors(nest, {Role::Depth, Role::Batch},
                                  int64_t(target.vectorBytes));
  if (!vectors.along.empty())
    vectors.width =
        std::min(vectors.width, countLanes(target, nest, vectors.along.back()));
  int64_t length = nest.getSize(nest.select(Role::Depth));
  bool isAlongRow = !vectors.along.empty() &&
                    nest.loops[vectors.along.back()].role == Role::Depth;
  addNest(nest, vectors, 1,
          length >
              kHeldVectors * (isAlongRow ? kThreads * vectors.width : kWarps));
  addResults(results, Role::Batch, 1);
}

void Meter::addPointwise(const Nest &nest) {
  Vectors vectors =
      chooseVectors(nest, Role::Batch, int64_t(target.vectorBytes));
  if (!vectors.along.empty())
    vectors.width =
        std::min(vectors.width, countLanes(target, nest, vectors.along.back()));
  addNest(nest, vectors, 1);
}

Estimate Meter::getEstimate() const {
  double bytes = footprint.getBytes();
  double cached = std::min(missesWeights ? footprint.variableBytes : bytes,
                           target.cacheBytes);
  double trafficUs =
      std::max((cached + rereadBytes) / target.cacheBytesPerUs +
                   (bytes - cached) / target.memoryBytesPerUs,
               imbalance * (bytes + rereadBytes) / target.cacheBytesPerUs);
  double arithmeticUs =
      imbalance * (productsUs + operations / target.operationsPerUs +
                   accesses / target.accessesPerUs);
  auto [shorter, longer] = std::minmax(trafficUs, arithmeticUs);
  double launches = 1 + kPieceOverhead * double(footprint.numAccesses);
  return {launches * target.launchUs + longer + kUnhidden * shorter,
          requestedBytes, trafficUs, arithmeticUs};
}

Estimate estimateOnGPU(const Target &target, const Work &work) {
  Meter meter(target);
  const std::optional<Product> &producer = work.producer;
  if (producer && work.reduction)
    meter.addWholeRows(*producer, *work.reduction, work.results);
  else if (producer && work.product && !work.product->windows.empty())
    meter.addExpansion(*producer, *work.product, work.results);
  else if (producer && work.product && !producer->windows.empty())
    meter.addSeparable(*producer, *work.product, work.results);
  else if (work.product)
    meter.addProduct(*work.product, work.results, work.inlined);
  else if (work.attention)
    meter.addAttention(*work.attention, work.results);
  else if (work.reduction)
    meter.addReduction(*work.reduction, work.results);
  else
    for (const Nest &nest : work.results)
      meter.addPointwise(nest);
  return meter.getEstimate();
}

} // namespace vtc::cost
